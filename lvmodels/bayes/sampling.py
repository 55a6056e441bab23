"""Drawing from the posterior."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from lvmodels.bayes import free
from lvmodels.bayes.build import build_problem, needed_nodes, prepare
from lvmodels.bayes.likelihood import LATENT
from lvmodels.bayes.posterior import Posterior
from lvmodels.bayes.priors import Priors
from lvmodels.bayes.samplers import run_nuts
from lvmodels.compiling import in_float64
from lvmodels.errors import FitWarning, ModelError
from lvmodels.parallel import is_watched
from lvmodels.spec.layout import Layout

if TYPE_CHECKING:
    from lvmodels.model import Model

_MOST_LOG_LIKELIHOODS = 50_000_000  # 400 MB
_COARSEST = 1.25  # spacing, relative to ML's, at which a person's likelihood still errs below .001


def sample(
    model: Model,
    data: pd.DataFrame,
    *,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    seed: int | None = None,
    priors: Priors | None = None,
    integrate: bool | None = None,
    nodes: int | Sequence[int] | None = None,
    log_likelihood: bool | None = None,
    target_accept: float = 0.8,
    cores: int | None = None,
    progress: bool = True,
    weights: str | None = None,
    cluster: str | None = None,
) -> Posterior:
    """Sample the posterior, warning if the chains have not converged.

    Parameters
    ----------
    model, data, priors, integrate, nodes, weights, cluster
        As in `lvmodels.bayes.build.build_model`.
    draws, tune, chains, target_accept, cores
        As in `pm.sample`. Tuning takes 400 steps with nutpie, and 1,000 with PyMC's own NUTS.
    seed
        Makes the draws repeatable.
    log_likelihood
        Whether to store each person's marginal log-likelihood at each draw, which LOO needs. By
        default it is stored if it exists and takes less than 400 MB.
    progress
        Whether to show progress bars in a terminal or notebook. A log never gets any.
    """
    if min(draws, 1 if tune is None else tune, chains) < 1:
        raise ModelError("draws, tune and chains must each be at least 1.")
    problem = prepare(model, data, weights, cluster)
    wanted = nodes
    while True:
        with pm.Model(model=None) as pymc_model:
            _, counts = build_problem(problem, priors, integrate, wanted)
        marginal = LATENT not in pymc_model.named_vars
        if log_likelihood and not marginal:
            raise ModelError("With the factors sampled there is no marginal log-likelihood.")
        # No latent values are kept: scores are computed from the rest.
        variables = pymc_model.free_RVs + pymc_model.deterministics
        idata = run_nuts(
            pymc_model, partial(_built, problem, priors, integrate, wanted),
            low_rank=marginal, draws=draws, tune=tune, chains=chains, cores=cores,
            seed=seed, progress=progress and is_watched(), target_accept=target_accept,
            var_names=[variable.name for variable in variables if variable.name != LATENT],
        )  # fmt: skip
        wanted = _finer_grid(problem.layout, idata, counts) if counts and nodes is None else None
        if wanted is None:
            break
    if log_likelihood is None:
        log_likelihood = marginal and chains * draws * len(problem.rows) <= _MOST_LOG_LIKELIHOODS
    if log_likelihood:
        with in_float64():
            pm.compute_log_likelihood(idata, model=pymc_model, progressbar=False)
    posterior = Posterior.of(model, problem, idata)
    if not posterior.converged:
        warnings.warn(posterior.status, FitWarning, stacklevel=3)
    return posterior


def _built(*arguments: Any) -> pm.Model:
    with pm.Model(model=None):  # not as part of a model that the user has open
        return build_problem(*arguments)[0]


def _finer_grid(layout: Layout, idata: xr.DataTree, counts: Sequence[int]) -> list[int] | None:
    """More nodes, if the draws reach far steeper items than these suit, as in a small sample."""
    theta = free.free_draws(layout, idata).reshape(-1, layout.n_free)
    needs = [needed_nodes(layout, draw) for draw in theta[:: 1 + len(theta) // 50]]
    needed = np.quantile(needs, 0.9, axis=0, method="higher")
    if (needed / counts <= _COARSEST).all():
        return None
    return np.maximum(needed, counts).tolist()
