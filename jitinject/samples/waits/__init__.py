"""Turns the context switches of `record --wall` into samples whose periods are durations."""
