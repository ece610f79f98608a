"""Which code the samples hit."""
