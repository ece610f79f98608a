"""Finds the waits in the context switches of `record --wall`, each with its duration."""
