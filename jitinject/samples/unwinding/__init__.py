"""Turns registers and copied stacks into call chains. Start at `unwinder.py`."""
