"""Sampling one model on many simulated data sets, with a single compilation."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import lvmodels as lv
from lvmodels.bayes import free
from lvmodels.bayes.build import build_problem
from lvmodels.bayes.likelihood import data_of
from lvmodels.bayes.samplers import require_nutpie

nutpie = require_nutpie("This check, which samples hundreds of data sets,")


class Resampler:
    """The template data fix the categories, groups, grid and anchor, and must have no blank row."""

    def __init__(self, model: lv.Model, template: pd.DataFrame, **options: Any) -> None:
        self.model, self.problem = model, model.prepare(template)
        self.pymc_model = build_problem(self.problem, **options)[0]
        self.names = list(free.places(self.problem.layout))
        self.compiled = nutpie.compile_pymc_model(self.pymc_model, var_names=self.names)

    def sample(self, data: pd.DataFrame, draws: int, rng: np.random.Generator) -> lv.Posterior:
        """One chain, on data of the template's size."""
        problem = replace(self.problem, _data=data, _responses=None)
        idata = nutpie.sample(
            self.compiled.with_data(**data_of(problem.sample)),
            draws=draws, tune=250, chains=1, seed=int(rng.integers(2**32)),
            adaptation="low_rank", save_warmup=False, progress_bar=False,
        )  # fmt: skip
        return lv.Posterior.of(self.model, problem, idata)
