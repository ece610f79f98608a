"""A profile, and the sums and comparisons that all outputs share."""
