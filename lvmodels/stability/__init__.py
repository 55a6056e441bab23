"""M-fluctuation tests of parameter stability along covariates."""
