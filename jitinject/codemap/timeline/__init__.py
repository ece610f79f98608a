"""Says which code or file lay at an address of a process at a given time."""
