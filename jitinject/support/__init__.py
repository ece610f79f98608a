"""Plumbing that knows nothing of profiles: arrays, files, workers, warnings and errors."""
