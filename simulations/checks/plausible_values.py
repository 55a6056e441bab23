"""Recovering a covariate's effect of 0.5 SD from eight binary items.

Half of 500 people are treated. Each data set is sampled, and the trait is regressed on treatment
through ten plausible values that were conditioned on it. For contrast, so are the scores, and
plausible values that were not conditioned, which `pool_regression` would refuse.
"""

from functools import cache

import numpy as np
import pandas as pd

import lvmodels as lv
from lvmodels.arrays import Floats
from lvmodels.inference.pooling import pool_regression
from simulations import Results, Study
from simulations.resampling import Resampler

REPLICATIONS = 500

_EFFECT, _PEOPLE = 0.5, 500
_SLOPES = np.array([1.0, 1.5, 1.2, 1.8, 0.8, 1.4, 1.1, 1.6])
_LOCATIONS = np.linspace(-1.5, 1.5, 8)
_ITEMS = [f"y{j + 1}" for j in range(8)]


def _survey(rng: np.random.Generator) -> pd.DataFrame:
    treated = rng.integers(0, 2, _PEOPLE)
    trait: Floats = rng.normal(_EFFECT * (treated - 0.5), np.sqrt(1 - _EFFECT**2 / 4))
    right = _SLOPES * (trait[:, None] - _LOCATIONS) + rng.logistic(size=(_PEOPLE, 8)) > 0
    return pd.DataFrame(right.astype(int), columns=_ITEMS).assign(treated=treated)


@cache
def _sampler() -> Resampler:
    """Compiled once per process."""
    model, template = lv.twopl(_ITEMS), _survey(np.random.default_rng(0))
    return Resampler(model, template, model.to_pymc(template))


def _effects(sample: tuple[pd.DataFrame, np.random.Generator]) -> pd.DataFrame:
    """A row per stand-in for the trait."""
    data, rng = sample
    post = _sampler().sample(data, 50, rng)
    stand_ins = {
        "conditioned": post.plausible_values(10, condition_on="treated", seed=rng),
        "unconditioned": post.plausible_values(10, seed=rng),
        "scores": post.scores(draws=20)["score"].expand_dims(draw=2),
    }
    rows = []
    for name, values in stand_ins.items():
        pooled = pool_regression(values.assign_attrs(conditioned_on="treated"), data, "treated")
        estimate, lower, upper = pooled.loc["treated", ["est", "lower", "upper"]]
        rows.append({"values": name, "est": estimate, "covers": float(lower < _EFFECT < upper)})
    return pd.DataFrame(rows)


STUDY = Study(lambda rng: (_survey(rng), rng), {"regression": _effects})


def summarise(results: Results) -> pd.DataFrame:
    """The mean estimates, their Monte Carlo errors and the coverage of 95% intervals."""
    return results.table.groupby("values", sort=False).agg(
        estimate=("est", "mean"), mc_error=("est", "sem"), coverage=("covers", "mean")
    )
