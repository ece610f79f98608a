"""Which dump or perf map belongs to which process, and on which clock."""
