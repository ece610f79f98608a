"""Writes the recording for perf and hotspot, with its ELF files."""
