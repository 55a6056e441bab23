"""Recovering a covariate's effect of 0.5 SD from eight binary items.

Half of 500 people are treated. Each data set is sampled, and the trait is regressed on treatment
through ten plausible values that were conditioned on it. For contrast, so are the scores, and
plausible values that were not conditioned, which `pool_regression` would refuse.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

import lvmodels as lv
from lvmodels.arrays import Floats
from lvmodels.bayes.pooling import pool_regression
from simulations.resampling import Resampler, in_batches

REPLICATIONS = 500

_EFFECT, _PEOPLE = 0.5, 500
_SLOPES = np.array([1.0, 1.5, 1.2, 1.8, 0.8, 1.4, 1.1, 1.6])
_LOCATIONS = np.linspace(-1.5, 1.5, 8)
_ITEMS = [f"y{j + 1}" for j in range(8)]


def run(replications: int, seed: int, n_jobs: int) -> pd.DataFrame:
    """A row per method: the mean estimate, its Monte Carlo error and 95% intervals' coverage."""
    results = pd.concat(in_batches(partial(_batch, seed), replications, n_jobs))
    results["covers"] = (results["lower"] < _EFFECT) & (results["upper"] > _EFFECT)
    return results.groupby(level=0, sort=False).agg(
        estimate=("est", "mean"), mc_error=("est", "sem"), coverage=("covers", "mean")
    )


def _survey(rng: np.random.Generator) -> pd.DataFrame:
    treated = rng.integers(0, 2, _PEOPLE)
    trait: Floats = rng.normal(_EFFECT * (treated - 0.5), np.sqrt(1 - _EFFECT**2 / 4))
    right = _SLOPES * (trait[:, None] - _LOCATIONS) + rng.logistic(size=(_PEOPLE, 8)) > 0
    return pd.DataFrame(right.astype(int), columns=_ITEMS).assign(treated=treated)


def _batch(seed: int, numbers: Sequence[int]) -> list[pd.DataFrame]:
    sampler = Resampler(lv.twopl(_ITEMS), _survey(np.random.default_rng(0)), nodes=48)
    results = []
    for number in numbers:
        rng = np.random.default_rng([seed, number])
        data = _survey(rng)
        post = sampler.sample(data, 50, rng)
        outcomes = {
            "conditioned": post.plausible_values(10, condition_on="treated", seed=rng),
            "unconditioned": post.plausible_values(10, seed=rng),
            "scores": post.scores(draws=20)["score"].expand_dims(draw=2),
        }
        pooled = {
            name: pool_regression(values.assign_attrs(conditioned_on="treated"), data, "treated")
            for name, values in outcomes.items()
        }
        results.append(pd.concat(pooled).xs("treated", level=1))
    return results
