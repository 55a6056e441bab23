"""The closed form, for numeric items: the normal density of what each person answered."""

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask, kernel

_LOG_2PI = np.log(2 * np.pi)


@kernel
def invert(cov: Floats, given: Mask, precision: Floats) -> float:
    """Fill in the given items' precision, with 0 for the rest; return the density's log constant.

    That is minus infinity unless their covariances are positive definite.
    """
    p, constant, k = len(cov), 0.0, precision
    column = np.empty(p)
    for a in range(p):
        for b in range(p):
            k[a, b] = -cov[a, b] if given[a] and given[b] else 0.0
    for j in range(p):  # sweeping out the items inverts their block and yields its determinant
        if given[j]:
            pivot = -k[j, j]
            if not pivot > 1e-12 * cov[j, j] or not pivot > 0:
                return -np.inf
            constant -= 0.5 * (np.log(pivot) + _LOG_2PI)
            for a in range(p):
                column[a] = k[j, a]
            for a in range(p):
                for b in range(p):
                    k[a, b] += column[a] * column[b] / pivot
            for a in range(p):
                k[a, j] = k[j, a] = column[a] / pivot
            k[j, j] = 1 / pivot
    return constant


@kernel
def normal_logliks(
    deviations: Floats, covs: Floats, classes: Ints, first: Ints, places: Ints
) -> tuple[Floats, Floats, Floats]:
    """Each person's log-likelihood, minus its gradient in their deviations, and the precisions.

    Deviations from the mean are NaN where unanswered. People at one of the `places` have the class
    and the gaps of its `first` person, and so share a precision.
    """
    n, p = deviations.shape
    precisions, constants = np.empty((len(first), p, p)), np.empty(len(first))
    for s, i in enumerate(first):
        constants[s] = invert(covs[classes[i]], ~np.isnan(deviations[i]), precisions[s])
    loglik, pulls, deviation = np.empty(n), np.empty((n, p)), np.empty(p)
    for i in range(n):
        for a in range(p):
            deviation[a] = 0.0 if np.isnan(deviations[i, a]) else deviations[i, a]
        distance, s = 0.0, places[i]
        for a in range(p):
            pull = 0.0
            for b in range(p):
                pull += precisions[s, a, b] * deviation[b]
            pulls[i, a] = pull
            distance += pull * deviation[a]
        loglik[i] = constants[s] - 0.5 * distance
    return loglik, pulls, precisions


@kernel
def normal_by_cov(
    weights: Floats, covs: Floats, classes: Ints, first: Ints, places: Ints, pulls: Floats,
    precisions: Floats,
) -> Floats:  # fmt: skip
    """The gradient in each class's covariances of a weighted sum of `normal_logliks`."""
    p, by_cov, totals = pulls.shape[1], np.zeros(covs.shape), np.zeros(len(first))
    for i in range(len(pulls)):
        totals[places[i]] += weights[i]
        for a in range(p):
            pull = 0.5 * weights[i] * pulls[i, a]
            for b in range(p):
                by_cov[classes[i], a, b] += pull * pulls[i, b]
    for s, i in enumerate(first):
        for a in range(p):
            for b in range(p):
                by_cov[classes[i], a, b] -= 0.5 * totals[s] * precisions[s, a, b]
    return by_cov
