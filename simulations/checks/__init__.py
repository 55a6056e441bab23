"""Simulations that measure the statistical claims of the manual, one module each.

Each has a `STUDY`, the manual's number of `REPLICATIONS`, and `summarise` for the results.
"""
