"""Node and Deno, with what both get from V8: its log, its scripts and their source maps."""
