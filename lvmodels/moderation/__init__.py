"""Moderated models: the trait's distribution and the items' parameters move with covariates.

A person's *offsets* from the model are `basis` columns x coefficients x `directions`. `population`
turns them into likelihoods, `quadratic` approximates their sum, and `gibbs` samples coefficients
under a prior that keeps most at zero. `fitting` repeats that, and `bias` reads the draws.
"""
