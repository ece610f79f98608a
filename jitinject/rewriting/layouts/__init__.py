"""The plan: which ELF files hold which code, and which mappings show it."""
