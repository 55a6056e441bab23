"""Drawing from the posterior."""

from contextlib import nullcontext
from typing import Any

import pymc as pm
import xarray as xr
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from lvmodels.bayes import free
from lvmodels.bayes.build import Options, build
from lvmodels.bayes.covariate_model import CovariateModel
from lvmodels.bayes.draws import Draws
from lvmodels.bayes.pointwise import log_likelihoods
from lvmodels.bayes.samplers import run_nuts
from lvmodels.errors import ModelError
from lvmodels.parallel import is_watched
from lvmodels.problem import Problem
from lvmodels.spec.structure import Structure

_MOST_LOG_LIKELIHOODS = 50_000_000  # 400 MB


def sample(
    problem: Problem,
    structure: Structure,
    covariate_model: CovariateModel | None = None,
    /,
    *,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    seed: int | None = None,
    log_likelihood: bool | None = None,
    target_accept: float | None = None,
    cores: int | None = None,
    progress: bool = True,
    **options: Any,
) -> tuple[xr.DataTree, str]:
    """Run `Model.sample`, whose options these are; return the draws and the model's name in them.

    Parameters
    ----------
    options
        Those of `lvmodels.bayes.build.Options`. If they hold variables of an open `pm.Model`, the
        whole of that model is sampled.
    draws, tune, chains, target_accept, cores
        As in `pm.sample`. Tuning takes 400 steps with nutpie, and 1,000 with PyMC's own NUTS, for
        an acceptance of 0.8. If the posterior is all but normal nutpie takes 200, and with over
        100 parameters aims at 0.7.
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
    joins = _needs_open_model(options)
    if covariate_model and (joins or options.keys() - {"priors", "nodes"}):
        raise ModelError(
            "Of to_pymc's options, a moderated model takes nodes, and priors without variables of "
            "your own. For more, write the covariates' effects as tensors, without moderate."
        )
    with nullcontext() if joins else pm.Model(model=None):
        space, method = build(problem, structure, Options(**options), not joins, covariate_model)
    marginal, model, scope = method != "sampled", space.model.root, space.model.prefix
    if log_likelihood and not marginal:
        raise ModelError("With the factors sampled there is no marginal log-likelihood.")
    # No sampled factors are kept: scores are computed from the rest.
    unkept = space.name(free.LATENT), space.name(free.TRAIT)
    kept = [v.name for v in model.free_RVs + model.deterministics if v.name not in unkept]
    idata = run_nuts(
        space, kept, whiten=marginal, draws=draws, tune=tune, chains=chains, cores=cores,
        seed=seed, progress=progress and is_watched(), target_accept=target_accept,
    )  # fmt: skip
    if log_likelihood is None:
        log_likelihood = marginal and chains * draws * len(problem.rows) <= _MOST_LOG_LIKELIHOODS
    if log_likelihood:
        theta = free.free_draws(problem.layout, idata, scope)
        idata["log_likelihood"] = log_likelihoods(
            Draws(problem, theta, idata, scope, covariate_model), method
        )
    return idata, scope


def refuse_design(weights: str | None, cluster: str | None) -> None:
    """Neither has a place in a likelihood."""
    for option, value in (("weights", weights), ("cluster", cluster)):
        if value is not None:
            raise ModelError(
                f"A posterior cannot honour {option}={value!r}: its intervals would be those "
                f"of a simple random sample. Use model.fit(data, {option}={value!r})."
            )


def _needs_open_model(options: dict[str, Any]) -> bool:
    model = pm.Model.get_context(error_if_none=False)
    given = [v for o in options.values() for v in (o.values() if isinstance(o, dict) else [o])]
    reached = set(ancestors([tensor for tensor in given if isinstance(tensor, Variable)]))
    return model is not None and not reached.isdisjoint(model.root.basic_RVs)
