"""Finds the text of the sampled methods, for `--source`. Start at `listings.py`."""
