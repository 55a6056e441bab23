"""Putting the leaves on one scale."""
