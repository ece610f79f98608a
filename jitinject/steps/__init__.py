"""The steps that the use cases are made of. They join the timeline to files on disk."""
