"""The dHSIC test."""

import numpy as np
import pytest

from forest.explaining.independence import Features, dhsic


def test_dhsic_is_the_statistic_of_the_full_kernel_matrices():
    rng, n = np.random.default_rng(0), 300
    x = rng.normal(size=n)
    y = x**2 + rng.normal(size=n)

    def kernel(v):
        squares = (v[:, None] - v) ** 2
        return np.exp(-squares / np.median(squares[np.tril_indices(n, -1)]))

    a, b = kernel(x), kernel(y)
    expected = (a * b).mean() + a.mean() * b.mean() - 2 * (a.mean(axis=0) * b.mean(axis=0)).mean()
    statistic, pvalue = dhsic(Features.of(x, False), Features.of(y, False))
    assert statistic == pytest.approx(expected, rel=0.01) and pvalue < 1e-6


@pytest.mark.parametrize("nominal", [False, True])
def test_dhsic_holds_its_level(nominal):
    rng = np.random.default_rng(1)
    score, covariate = (
        Features.of(rng.normal(size=250), False),
        Features.of(rng.integers(0, 5, 250) * 1.0, nominal),
    )
    shuffled = (Features(score.table, rng.permutation(score.rows)) for _ in range(2000))
    pvalues = np.array([dhsic(features, covariate)[1] for features in shuffled])
    assert 0.03 < (pvalues < 0.05).mean() < 0.07
