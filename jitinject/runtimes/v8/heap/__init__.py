"""Reads a living Node from outside. Start at `reader.py`."""
