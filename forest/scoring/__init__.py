"""Scores and plausible values from the leaves that people fall in."""
