"""Turns registers and copied stacks into call chains, on x86-64. Start at `stage.py`."""
