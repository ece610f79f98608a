"""HotSpot's frames on x86-64."""
