"""Compares runs: which functions are the same, and which have changed beyond chance."""
