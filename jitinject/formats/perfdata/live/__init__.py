"""A recording while it is being made: what perf writes, and what we write in its place."""
