"""Conditions x replications x methods in, a tidy table out."""
