"""Which code lay where, and when."""
