"""The outputs of a profile, with one file for each."""
