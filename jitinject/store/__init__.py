"""Files on disk: reading each once, writing whole or not at all, the ELF folder, the cache."""
