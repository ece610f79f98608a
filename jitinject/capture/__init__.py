"""Runs perf, and holds on to the files of containers while it records."""
