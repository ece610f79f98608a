"""Finds the dumps and perf maps of a recording, and matches each with a process and a clock."""
