"""Names for addresses: the method, file, line and inlined callers of each piece of code."""
