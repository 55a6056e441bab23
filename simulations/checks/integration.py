"""How far `fit.loglik` is from an independent integral, on the bfi's five graded probit factors.

The reference is adaptive importance sampling with 4,096 Sobol points a person. It is run twice,
with different scrambles: `largest_error` and `mean_error` are against the mean of the two, and
`reference_error` is the most that either differs from that mean.
"""

import numpy as np
import pandas as pd

import lvmodels as lv
from simulations import Results, Study
from simulations.reference_integral import PROBIT, Graded

REPLICATIONS = 1

_POINTS = 4096


def _errors(rng: np.random.Generator) -> dict[str, float]:
    scales, data = lv.datasets.BFI_SCALES, lv.datasets.bfi()
    syntax = "\n".join(f"{factor} =~ {' + '.join(items)}" for factor, items in scales.items())
    fit = lv.Model(syntax, ordered=True).fit(data)
    answers = data[list(fit.model.items)] - 1
    reference = Graded.of(fit.parameters, list(answers), PROBIT)
    one, other = (reference.loglik(answers, _POINTS, rng) for _ in range(2))
    errors = np.abs(fit.loglik().to_numpy() - (one + other) / 2)
    return {
        "people": len(errors),
        "largest_error": errors.max(),
        "mean_error": errors.mean(),
        "reference_error": np.abs(one - other).max() / 2,
    }


STUDY = Study(lambda rng: rng, {"ml": _errors})


def summarise(results: Results) -> pd.DataFrame:
    """The worst of the replications, which differ only in their scrambles."""
    outcomes = ["people", "largest_error", "mean_error", "reference_error"]
    return results.table.groupby("method")[outcomes].max()
