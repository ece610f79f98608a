"""Call stacks with names: read from a rewritten recording, and shown as a page or as text."""
