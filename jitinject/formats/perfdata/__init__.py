"""perf.data: framing, layouts, features, reading and splicing. It knows nothing of JITs."""
