"""Builds recordings and dumps from the formats' specifications, with none of jitinject's code."""
