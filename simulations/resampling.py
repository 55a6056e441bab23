"""Sampling one model on many simulated data sets, with a single compilation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm

import lvmodels as lv
from lvmodels.bayes.answers import data_of
from lvmodels.bayes.samplers import LOW_RANK, require_nutpie

nutpie = require_nutpie("This check, which samples hundreds of data sets,")


class Resampler:
    """The template data fix the categories, groups and priors, and must have no blank row.

    `Model.sample` compiles only once as well, but a rare category could change its model.
    `pymc_model` holds ``model.to_pymc(template)``, and anything else.
    """

    def __init__(self, model: lv.Model, template: pd.DataFrame, pymc_model: pm.Model) -> None:
        self.model, self.problem, self.pymc_model = model, model.prepare(template), pymc_model
        self.compiled = nutpie.compile_pymc_model(pymc_model)

    def sample(self, data: pd.DataFrame, draws: int, rng: np.random.Generator) -> lv.Posterior:
        """One chain, on data of the template's size."""
        problem = replace(self.problem, _data=data, _responses=None)
        idata = nutpie.sample(
            self.compiled.with_data(**data_of(problem.sample)),
            draws=draws, tune=250, chains=1, seed=int(rng.integers(2**32)),
            save_warmup=False, progress_bar=False, **LOW_RANK,
        )  # fmt: skip
        return lv.Posterior.of(self.model, problem, idata)
