"""Simulated answers, and the populations that they are drawn from."""
