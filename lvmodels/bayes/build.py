"""A model and its data as an ordinary `pm.Model`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pymc as pm

from lvmodels.arrays import Floats
from lvmodels.bayes import likelihood
from lvmodels.bayes.priors import Priors, free_vector
from lvmodels.compiling import in_float64
from lvmodels.errors import FitError, ModelError
from lvmodels.estimation.solve import solve
from lvmodels.estimation.start import start_values
from lvmodels.graphs.structure import factor_moments, standard_form
from lvmodels.likelihood.choice import MOST_ON_GRID, covarying_items
from lvmodels.likelihood.grid import grid, node_counts
from lvmodels.problem import Problem
from lvmodels.spec.layout import Layout

if TYPE_CHECKING:
    from lvmodels.model import Model

_PRACTICAL_FACTORS = 2  # a grid in three dimensions is too slow for tens of thousands of gradients
_STEEPER = 1.15  # the grid allows for slopes this much above the estimates


def build_model(
    model: Model,
    data: pd.DataFrame,
    *,
    priors: Priors | None = None,
    integrate: bool | None = None,
    nodes: int | Sequence[int] | None = None,
    weights: str | None = None,
    cluster: str | None = None,
) -> pm.Model:
    """The model as a `pm.Model`. Inside ``with pm.Model():`` it is added to that model.

    Parameters
    ----------
    model, data
        Rows without an answer are left out.
    priors
        Replacements by the name of the random variable: ``(mean, sd)`` of a normal, or any PyMC
        ``.dist()``, such as ``{"loadings": pm.LogNormal.dist(0, 0.5)}``.
    integrate
        Whether to integrate the factors out, or to sample them. By default they are integrated
        out for numeric items, and for ordinal ones on up to two factors with independent residuals.
    nodes
        Quadrature nodes per factor; by default enough for the items' steepness.
    weights, cluster
        Refused: a posterior has no place for a sampling design.
    """
    return build_problem(prepare(model, data, weights, cluster), priors, integrate, nodes)[0]


def prepare(model: Model, data: pd.DataFrame, weights: str | None, cluster: str | None) -> Problem:
    """Encode the data, refusing a sampling design."""
    model.refuse_regressions("sampling", "Use model.fit.")
    for option, value in (("weights", weights), ("cluster", cluster)):
        if value is not None:
            raise ModelError(
                f"A posterior cannot honour {option}={value!r}: its intervals would be those of a "
                f"simple random sample. Use model.fit(data, {option}={value!r})."
            )
    return model.prepare(data)


@in_float64()
def build_problem(
    problem: Problem,
    priors: Priors | None = None,
    integrate: bool | None = None,
    nodes: int | Sequence[int] | None = None,
) -> tuple[pm.Model, tuple[int, ...]]:
    """The PyMC model, and its numbers of quadrature nodes if it has a grid."""
    layout, sample = problem.layout, problem.sample
    integrate = _choose_integration(layout, integrate)
    on_grid = integrate and layout.items.any_ordinal
    if nodes is not None and not on_grid:
        raise ModelError("nodes applies only where ordinal items are integrated on a grid.")
    start = _estimates(problem) if on_grid else start_values(layout, sample)
    counts = _counts(layout, start, nodes) if on_grid else ()
    with pm.Model.get_context(error_if_none=False) or pm.Model() as pymc_model:
        pymc_model.add_coords({"person": person_labels(problem), "item": layout.items.names})
        theta = free_vector(problem, start, priors or {})
        if on_grid:
            likelihood.observe_on_grid(layout, theta, sample, grid(counts))
        elif integrate:
            likelihood.observe_normal(layout, theta, sample)
        else:
            likelihood.observe_given_latent(layout, theta, sample)
    return pymc_model, counts


def person_labels(problem: Problem) -> pd.Index:
    """The data's index at the modelled rows; their positions unless it is unique and plain."""
    index = problem.data.index
    plain = index.is_unique and index.inferred_type in ("integer", "string")
    return index[problem.rows].rename(None) if plain else pd.Index(problem.rows)


def needed_nodes(layout: Layout, theta: Floats, steeper: float = 1.0) -> tuple[int, ...]:
    """The nodes per factor that ML would use at these parameters, in the hardest group."""
    counts = []
    for m in layout.all_matrices(theta):
        mean, cov = factor_moments(m)
        root = np.linalg.cholesky(cov)[:, : layout.n_first_order]
        slopes = steeper * standard_form(m, mean, root)[0]
        counts.append(node_counts(1 + layout.items.most_information @ slopes**2))
    return tuple(np.max(counts, axis=0).tolist())


def _choose_integration(layout: Layout, integrate: bool | None) -> bool:
    has_ordinal = layout.items.any_ordinal
    covary = len(covarying_items(layout.pattern)) > 0
    if integrate is None:
        integrate = not (has_ordinal and (covary or layout.n_first_order > _PRACTICAL_FACTORS))
    if integrate and has_ordinal and (covary or layout.n_first_order > MOST_ON_GRID):
        raise ModelError(
            "Ordinal items with residual covariances or more than three first-order factors "
            "cannot be integrated on a grid. Leave integrate out."
        )
    exact = [r.lhs for r in layout.table if r.op == "~~" and r.lhs == r.rhs and r.value == 0]
    if exact and (has_ordinal or not integrate):
        raise ModelError(
            f"The variance of {exact[0]!r} is fixed at 0, which only a model of numeric items "
            "with the factors integrated out can sample. Fix it at a small positive value."
        )
    return integrate


def _estimates(problem: Problem) -> Floats:
    """ML estimates, which size the grid and orient the factors; starting values if ML fails."""
    try:
        solution = solve(problem.layout, problem.sample, "ml", tolerance=1e-2, most_steps=40)
        if solution.converged and not solution.defects:
            return solution.point.theta
    except FitError:
        pass
    return start_values(problem.layout, problem.sample)


def _counts(layout: Layout, start: Floats, nodes: int | Sequence[int] | None) -> tuple[int, ...]:
    if nodes is None:
        return needed_nodes(layout, start, _STEEPER)
    counts = np.atleast_1d(nodes)
    if counts.dtype.kind != "i" or len(counts) not in (1, layout.n_first_order) or min(counts) < 7:
        raise ModelError(f"nodes must be 7 or more, once or for each factor, not {nodes!r}.")
    return tuple(np.broadcast_to(counts, layout.n_first_order).tolist())
