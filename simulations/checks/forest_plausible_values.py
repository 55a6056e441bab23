"""Regressions on a default forest's plausible values, where one item is biased along sex.

The trait rises by 0.2 SD with each SD of age, which the forest knows, and of income, which only
`condition_on` names. A row per slope has its `bias`, and the share of 95% intervals that cover it.
"""

import numpy as np
import pandas as pd

import lvmodels as lv
from forest import LVForest
from simulations import Results, Study
from simulations.moderation_designs import answer

REPLICATIONS = 500

_SLOPE, _PEOPLE, _ITEMS = 0.2, 1000, [f"q{j}" for j in range(1, 7)]


def _survey(rng: np.random.Generator) -> pd.DataFrame:
    (age, income), sex = rng.normal(size=(2, _PEOPLE)), rng.random(_PEOPLE) < 0.5
    slopes = np.tile(rng.uniform(1.2, 2.4, len(_ITEMS)), (_PEOPLE, 1))
    cuts = np.tile([-1.2, 0.0, 1.2], (_PEOPLE, len(_ITEMS), 1))
    cuts[sex, 0] -= 0.9
    sds = np.full(_PEOPLE, np.sqrt(1 - 2 * _SLOPE**2))
    answers, _ = answer(slopes, cuts, _SLOPE * (age + income), sds, rng)
    return pd.DataFrame(answers, columns=_ITEMS).assign(age=age, income=income, sex=sex)


def _outcomes(data: pd.DataFrame) -> pd.DataFrame:
    grown = LVForest(lv.grm(_ITEMS), ["age", "sex"], n_trees=1, seed=1, progress=False).fit(data)
    values = grown.plausible_values(10, condition_on=["income"], seed=1)
    slopes = lv.pool_regression(values, data, ["age", "income"]).loc[["age", "income"]]
    covered = (slopes["lower"] <= _SLOPE) & (slopes["upper"] >= _SLOPE)
    outcomes = {"bias": slopes["est"] - _SLOPE, "covered": covered}
    return pd.DataFrame(outcomes).rename_axis("slope").reset_index()


STUDY = Study(_survey, {"forest": _outcomes})


def summarise(results: Results) -> pd.DataFrame:
    """A row per slope."""
    return results.table.groupby("slope")[["bias", "covered"]].mean()
