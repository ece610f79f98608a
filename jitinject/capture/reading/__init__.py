"""Reads the frames of living processes from outside, for the runtimes that have a reader."""
