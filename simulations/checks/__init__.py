"""Simulations that measure the statistical claims of the manual, one module each."""
