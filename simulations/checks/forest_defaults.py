"""The forest's default settings, each against an alternative, in four designs.

`correlation` is Spearman's, with the true trait. Simulation 1 has 200 trees, and the others 20.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import lvmodels as lv
from forest import LVForest
from simulations import Results, Study, cross, designs

REPLICATIONS = 4

_ALTERNATIVES: dict[str, dict[str, Any]] = {
    "default": {},
    "n_drawn=2": {"n_drawn": 2},
    "subsample=0.63": {"subsample": 0.63},
    "min_leaf=200": {"min_leaf": 200},
    "size_power=0": {"size_power": 0},
}
_DESIGNS: dict[str, Callable[..., designs.Survey]] = {
    "simulation 1": designs.simulation1,
    "simulation 2": designs.simulation2,
    "group gap": partial(designs.group_gap, biased=(0,)),
    "misfit": designs.misfit,
}

type _Sample = tuple[designs.Survey, lv.Model, int, int]


def _draw(rng: np.random.Generator, design: str) -> _Sample:
    survey = _DESIGNS[design](rng)
    model = survey.papers_model if design.startswith("simulation") else survey.model
    return survey, model, 200 if design == "simulation 1" else 20, int(rng.integers(2**31))


def _outcomes(alternative: str, sample: _Sample) -> dict[str, float]:
    survey, model, n_trees, seed = sample
    options: dict[str, Any] = {"n_trees": n_trees, "seed": seed, "progress": False}
    options |= _ALTERNATIVES[alternative]
    scores = LVForest(model, survey.covariates, **options).fit(survey.data).scores()
    return {
        "correlation": pd.Series(survey.trait).corr(scores["eta"], "spearman"),
        "relevant": (scores["basis"] == "relevant").mean(),
    }


STUDY = Study(
    _draw, {name: partial(_outcomes, name) for name in _ALTERNATIVES}, cross(design=list(_DESIGNS))
)


def summarise(results: Results) -> pd.DataFrame:
    """A row per design and setting."""
    by_setting = results.table.groupby(["design", "method"], sort=False)
    return by_setting[["correlation", "relevant", "seconds"]].mean()
