"""Effective draws per second, against the PyMC model that one would write by hand.

That model samples a latent value per person and factor, under the same priors, and is run with both
of nutpie's mass matrices. lvmodels runs as `Model.sample` does by default. Time is CPU time of one
chain's tuning and sampling, with lvmodels' search for the mode; compilation is apart.
"""

import time
from collections.abc import Callable, Container
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

import lvmodels as lv
from lvmodels.bayes.build import Options, build
from lvmodels.bayes.samplers import require_nutpie, run_nuts
from simulations.benchmarks.hand_written import add_hand_written
from simulations.studies.eap import Questionnaire

nutpie = require_nutpie("The sampling benchmark")
_JUDGED = ("loadings", "thresholds", "factor_means", "variances", "covariances", "slopes")
_CHAIN = {"chains": 1, "cores": 1}


class Case(NamedTuple):
    """A model, its data, and any predictors of the trait's mean."""

    model: lv.Model
    data: pd.DataFrame
    predictors: np.ndarray | None = None

    def trait_mean(self) -> Any:
        """Add the predictors' slopes to the open model."""
        x = self.predictors
        return None if x is None else x @ pm.Normal("slopes", shape=x.shape[1])


def cases(seed: int) -> dict[str, Case]:
    """The second paper's five groups at their most different, and three models of the bfi."""
    sample = Questionnaire().draw(np.random.default_rng(seed), means="large", sds="large")
    bfi, scales = lv.datasets.bfi(), lv.datasets.BFI_SCALES
    age = (bfi["age"] - bfi["age"].mean()) / bfi["age"].std()
    five = "\n".join(f"{factor} =~ {' + '.join(items)}" for factor, items in scales.items())
    return {
        "five-group 2PL": Case(lv.twopl(sample.items, group="group"), sample.data),
        "bfi graded": Case(lv.grm(scales["agree"]), bfi),
        "bfi regression": Case(
            lv.grm(scales["agree"]), bfi, np.column_stack([age, bfi["gender"] == "female"])
        ),
        "bfi five factors": Case(lv.Model(five, ordered=True, link="logit", std_lv=True), bfi),
    }


def compare(seed: int, only: str = "", draws: int = 1000) -> pd.DataFrame:
    """A row per run. `speedup` is in the smallest bulk ESS per second, over the best by hand."""
    rows = {
        (name, sampler): measure(partial(sample, seed=seed, draws=draws))
        for name, case in cases(seed).items()
        if only in name
        for sampler, sample in (by_hand(case) | {"lvmodels": integrated(case)}).items()
    }
    table = pd.DataFrame.from_dict(rows, "index").rename_axis(["data", "sampler"])
    best = table["ess_per_second"].drop("lvmodels", level="sampler").groupby("data").max()
    return table.assign(speedup=table["ess_per_second"].div(best, level="data"))


def by_hand(case: Case) -> dict[str, Callable[..., xr.DataTree]]:
    """The compiled hand-written model's sampler, under each mass matrix."""
    with pm.Model() as pymc_model:
        add_hand_written(case.model, case.data, case.trait_mean())
    compiled = nutpie.compile_pymc_model(pymc_model, var_names=_judged(pymc_model.named_vars))
    sample = partial(nutpie.sample, compiled, tune=400, progress_bar=False, **_CHAIN)
    return {f"by hand, {kind}": partial(sample, adaptation=kind) for kind in ("diag", "low_rank")}


def integrated(case: Case) -> Callable[..., xr.DataTree]:
    """The sampler of `Model.sample`, compiled."""
    with pm.Model() as pymc_model:
        options = Options(trait_mean=case.trait_mean())
        space = build(case.model.prepare(case.data), case.model.structure, options).space
    space.structure = [pymc_model]  # under which its code is kept
    names = _judged(pymc_model.named_vars)
    sample = partial(run_nuts, space, names, whiten=True, progress=False, **_CHAIN)
    sample(seed=0, draws=1, tune=10)
    return sample


def measure(sample: Callable[[], xr.DataTree]) -> dict[str, float]:
    """Judge by the slowest parameter that is no person's."""
    import arviz as az

    began = time.process_time()
    idata = sample()
    seconds = time.process_time() - began
    sizes = az.ess(idata, var_names=_judged(idata["posterior"].data_vars))
    ess = min(float(part.min()) for part in sizes.data_vars.values())
    return {
        "seconds": seconds,
        "divergences": int(idata["sample_stats"]["diverging"].sum()),
        "ess": ess,
        "ess_per_second": ess / seconds,
    }


def _judged(names: Container[Any]) -> list[str]:
    return [name for name in _JUDGED if name in names]
