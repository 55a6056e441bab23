"""Estimators on arrays: estimates, contributions, standard errors and fit statistics."""
