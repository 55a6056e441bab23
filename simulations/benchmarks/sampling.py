"""Effective draws per second, against the PyMC model that one would write by hand.

That model samples a latent value per person and factor, under the same priors. Each model is run
with both of nutpie's mass matrices. Time is CPU time of tuning and sampling; compilation is apart.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

import lvmodels as lv
from lvmodels.bayes.samplers import LOW_RANK, require_nutpie
from simulations.benchmarks.hand_written import add_hand_written
from simulations.studies.eap import Questionnaire

nutpie = require_nutpie("The sampling benchmark")


class Case(NamedTuple):
    """A model, its data, and any predictors of the trait's mean."""

    model: lv.Model
    data: pd.DataFrame
    predictors: np.ndarray | None = None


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


def compare(seed: int, draws: int = 1000, chains: int = 1) -> pd.DataFrame:
    """A row per run. `speedup` is in the smallest bulk ESS per second, over the best by hand."""
    rows = {
        (name, label, adaptation): row
        for name, case in cases(seed).items()
        for label, add in (("hand-written", add_hand_written), ("lvmodels", lv.Model.to_pymc))
        for adaptation, row in measure(case, add, seed=seed, draws=draws, chains=chains)
    }
    table = pd.DataFrame.from_dict(rows, "index").rename_axis(["data", "model", "adaptation"])
    by_hand = table["ess_per_second"].xs("hand-written", level="model").groupby("data").max()
    return table.assign(speedup=table["ess_per_second"].div(by_hand, level="data"))


def measure(
    case: Case, add: Callable[..., Any], **options: Any
) -> Iterator[tuple[str, dict[str, float]]]:
    """Sample under each mass matrix, and judge by the slowest parameter that is no person's."""
    import arviz as az

    began = time.process_time()
    with pm.Model() as pymc_model:
        x = case.predictors
        trait_mean = None if x is None else x @ pm.Normal("slopes", shape=x.shape[1])
        add(case.model, case.data, trait_mean=trait_mean)
    judged = ("loadings", "thresholds", "factor_means", "variances", "covariances", "slopes")
    names = [name for name in judged if name in pymc_model.named_vars]
    compiled = nutpie.compile_pymc_model(pymc_model, var_names=names)
    compile_seconds = time.process_time() - began
    for settings in ({"adaptation": "diag"}, LOW_RANK):
        began = time.process_time()
        idata = nutpie.sample(
            compiled, tune=400, cores=1, progress_bar=False, **settings, **options
        )
        seconds = time.process_time() - began
        ess = min(float(part.min()) for part in az.ess(idata, var_names=names).data_vars.values())
        yield (
            settings["adaptation"],
            {
                "compile_seconds": compile_seconds,
                "seconds": seconds,
                "divergences": int(idata["sample_stats"]["diverging"].sum()),
                "ess": ess,
                "ess_per_second": ess / seconds,
            },
        )
