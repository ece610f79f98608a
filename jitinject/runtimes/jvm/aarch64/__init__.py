"""HotSpot's frames on 64-bit Arm."""
