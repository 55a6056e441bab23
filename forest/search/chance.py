"""Setting a leaf's good fit against what chance yields among the forest's leaves.

A forest tries hundreds of small leaves, so some pass the RMSEA cutoff even if the model misfits
everywhere. The stable leaves' fit statistics together show how true RMSEAs are spread in this
forest. With that spread as its prior, each leaf gets a probability that its own true RMSEA is
within the cutoff: one minus its local false discovery rate.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from forest.trees.records import Leaf
from lvmodels.arrays import Floats
from lvmodels.partition import (
    ChiSquare,
)

_STEP = 0.01
_EM_STEPS = 200


def weigh(leaves: Sequence[Leaf], cutoff: float, confidence: float) -> None:
    """Give each tested leaf its confidence, and reject the relevant ones that have too little."""
    tested = [(leaf, leaf.fit.test) for leaf in leaves if leaf.fit.test and leaf.fit.test.df > 0]
    if len(tested) < 2:
        return  # nothing was selected
    chances = _chances_of_close_fit([test for _, test in tested], cutoff)
    for (leaf, _), chance in zip(tested, chances.tolist(), strict=True):
        doubtful = leaf.fit.verdict == "relevant" and chance < confidence
        verdict = "chance" if doubtful else leaf.fit.verdict
        leaf.fit = replace(leaf.fit, verdict=verdict, confidence=chance)


def _chances_of_close_fit(tests: Sequence[ChiSquare], cutoff: float) -> Floats:
    rmsea = cutoff + _STEP * np.arange(-round(cutoff / _STEP) - 0.5, 30)
    rmsea = np.unique(rmsea.clip(0))
    statistic, df, size = (
        np.array(column)[:, None]
        for column in zip(*((t.statistic, t.df, t.n / t.n_groups) for t in tests), strict=True)
    )
    # The root of a noncentral chi-square is close to normal.
    noncentrality = rmsea**2 * df * size
    variance = (df + 2 * noncentrality) / (2 * (df + noncentrality))
    deviation = np.sqrt(statistic) - np.sqrt(df + noncentrality - variance)
    log_likelihood = -0.5 * (deviation**2 / variance + np.log(variance))
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    spread = np.full(len(rmsea), 1 / len(rmsea))
    for _ in range(_EM_STEPS):
        spread *= (1 / (likelihood @ spread)) @ likelihood / len(tests)
    return likelihood @ (spread * (rmsea <= cutoff)) / (likelihood @ spread)
