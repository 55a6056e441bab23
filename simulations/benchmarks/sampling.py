"""Effective draws per second, against the PyMC model that one would write by hand.

That model has one latent value per person, the same priors and nutpie's default settings. Time is
CPU time of tuning and sampling; compilation is reported apart.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import lvmodels as lv
from lvmodels.bayes import convergence, free
from lvmodels.bayes.build import build_problem
from lvmodels.bayes.priors import free_vector
from lvmodels.bayes.samplers import require_nutpie
from lvmodels.problem import Problem
from simulations.studies.eap import Questionnaire


def cases(seed: int) -> dict[str, tuple[lv.Model, pd.DataFrame]]:
    """The second paper's five groups at their most different, and the bfi's agreeableness."""
    sample = Questionnaire().draw(np.random.default_rng(seed), means="large", sds="large")
    return {
        "five-group 2PL": (lv.twopl(sample.items, group="group"), sample.data),
        "bfi graded": (lv.grm(lv.datasets.BFI_SCALES["agree"]), lv.datasets.bfi()),
    }


def compare(seed: int, draws: int = 500, chains: int = 2) -> pd.DataFrame:
    """A row per data set and model; `speedup` is in the smallest bulk ESS per second."""
    rows = {}
    options = {"seed": seed, "draws": draws, "chains": chains}
    for name, (model, data) in cases(seed).items():
        problem = model.prepare(data)
        usual = measure(problem, hand_written, adaptation="diag", **options)
        ours = measure(problem, lambda p: build_problem(p)[0], adaptation="low_rank", **options)
        for label, row in (("hand-written", usual), ("lvmodels", ours)):
            rows[name, label] = row | {"speedup": row["ess_per_second"] / usual["ess_per_second"]}
    return pd.DataFrame.from_dict(rows, "index").rename_axis(["data", "model"])


def measure(
    problem: Problem, build: Callable[[Problem], pm.Model], **options: Any
) -> dict[str, float]:
    """Sample one model, and judge it by its slowest item or group parameter."""
    nutpie = require_nutpie("This benchmark")
    began = time.process_time()
    compiled = nutpie.compile_pymc_model(
        build(problem), var_names=list(free.places(problem.layout))
    )
    ready = time.process_time()
    idata = nutpie.sample(compiled, tune=400, cores=1, progress_bar=False, **options)
    seconds = time.process_time() - ready
    table = convergence.table(free.free_draws(problem.layout, idata), problem.names)
    return {
        "people": len(problem.rows),
        "compile_seconds": ready - began,
        "seconds": seconds,
        "r_hat": table["r_hat"].max(),
        "ess": table["ess_bulk"].min(),
        "ess_per_second": table["ess_bulk"].min() / seconds,
    }


def hand_written(problem: Problem) -> pm.Model:
    """A one-factor logit model with invariant items that have equally many categories."""
    sample, n_items = problem.sample, len(problem.layout.items.names)
    person, item = np.nonzero(sample.observed)
    answers = sample.values[person, item].astype(int)
    with pm.Model() as model:
        free_vector(problem, problem.solve().point.theta, {})
        mean, sd = 0.0, 1.0
        if sample.n_groups > 1:
            mean = pt.concatenate([[0.0], model["factor_means"]])[sample.group]
            sd = pt.concatenate([[1.0], model["factor_sd"]])[sample.group]
        trait = mean + sd * pm.Normal("z", shape=len(sample))  # mixes faster than if centred
        loadings, thresholds = model["loadings"], model["thresholds"]
        if answers.max() == 1:
            logits = trait[:, None] * loadings - thresholds
            pm.Bernoulli("y", logit_p=logits, observed=sample.values.astype(int))
        else:
            cuts = thresholds.reshape((n_items, -1))[item]
            eta = loadings[item] * trait[person]
            pm.OrderedLogistic("y", eta, cuts, observed=answers, compute_p=False)
    return model
