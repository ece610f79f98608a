"""Carries out a finished plan."""
