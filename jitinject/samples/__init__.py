"""The stack of every sample, as a tree of locations and a table of samples."""
