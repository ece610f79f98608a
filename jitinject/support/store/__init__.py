"""Files on disk: reading each once, and writing whole or not at all."""
