"""Who owns an address and when, what was sampled, and what viewers must be told. No I/O."""
