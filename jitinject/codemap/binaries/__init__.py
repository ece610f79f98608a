"""Native binaries: which were sampled, their build ids, and the cache."""
