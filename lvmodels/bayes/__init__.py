"""Posteriors: the PyMC model, its draws, and the scores and checks that follow from them."""
