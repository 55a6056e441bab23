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
from simulations import Study, designs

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

type Sample = tuple[designs.Survey, lv.Model, int, int]


def run(replications: int, seed: int, n_jobs: int) -> pd.DataFrame:
    """A row per design and setting."""
    methods: dict[Any, Any] = {name: partial(_outcomes, name) for name in _ALTERNATIVES}
    study = Study(_draw, methods, [{"design": name} for name in _DESIGNS])
    table = study.run(replications, seed=seed, n_jobs=n_jobs).table
    return table.groupby(["design", "method"], sort=False)[
        ["correlation", "relevant", "seconds"]
    ].mean()


def _draw(rng: np.random.Generator, design: str) -> Sample:
    survey = _DESIGNS[design](rng)
    model = survey.papers_model if design.startswith("simulation") else survey.model
    return survey, model, 200 if design == "simulation 1" else 20, int(rng.integers(2**31))


def _outcomes(alternative: str, sample: Sample) -> dict[str, float]:
    survey, model, n_trees, seed = sample
    options: dict[str, Any] = {"n_trees": n_trees, "seed": seed, "progress": False}
    options |= _ALTERNATIVES[alternative]
    scores = LVForest(model, survey.covariates, **options).fit(survey.data).scores()
    return {
        "correlation": pd.Series(survey.trait).corr(scores["eta"], "spearman"),
        "relevant": (scores["basis"] == "relevant").mean(),
    }
