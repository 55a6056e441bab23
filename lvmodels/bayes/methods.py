"""How a sampled model gets rid of its factors."""

import warnings
from collections.abc import Sequence

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.bayes.answers import Method
from lvmodels.bayes.likelihood import propagation
from lvmodels.errors import FitError, FitNote, ModelError
from lvmodels.estimation import propagation_error
from lvmodels.estimation.marginal import MarginalML
from lvmodels.estimation.solve import rough_tolerance, solve
from lvmodels.estimation.start import start_values
from lvmodels.likelihood import choice
from lvmodels.likelihood.propagation import Propagation
from lvmodels.problem import Problem
from lvmodels.spec.layout import Layout
from lvmodels.spec.paths import PathLayout

type Nodes = int | Sequence[int] | None


def rough_estimates(problem: Problem) -> Floats:
    """ML estimates, which orient the factors and test the integral; starting values if ML fails."""
    layout, sample = problem.layout, problem.sample
    try:
        if layout.items.any_ordinal:
            solution = solve(layout, sample, "ml", tolerance=rough_tolerance(layout), most_steps=40)
            if solution.converged and not solution.defects:
                return solution.point.theta
    except FitError:
        pass
    return start_values(layout, sample)


def choose_method(
    problem: Problem, start: Floats, integrate: bool | None, nodes: Nodes, is_personal: bool
) -> tuple[Method, Floats]:
    """The exact integral where it is quick; else propagation, where that can be trusted.

    With it comes the gradient of the method's error, which is to be added as a straight line.
    """
    layout, no_error = problem.layout, np.zeros(len(start))
    exact = [r.lhs for r in layout.table if r.op == "~~" and r.lhs == r.rhs and r.value == 0]
    if exact and (layout.items.any_ordinal or integrate is False):
        raise ModelError(
            f"The variance of {exact[0]!r} is fixed at 0, which only a model of numeric items "
            "with the factors integrated out can sample. Fix it at a small positive value."
        )
    if integrate is False:
        return "sampled", no_error
    if not layout.items.any_ordinal:
        return "closed form", no_error
    if isinstance(layout, PathLayout):
        if propagation(layout).n_sites > 1:
            solve(layout, problem.sample, "ml")  # refuses an integral that it cannot trust
        return "sites", no_error
    r, covary = layout.n_first_order, len(choice.covarying_items(layout.pattern))
    has_grid = r <= choice.MOST_ON_GRID and not (is_personal or covary)
    if has_grid and (r <= choice.MOST_ON_SEARCHED_GRID or nodes is not None):
        return "grid", no_error
    try:
        return "sites", _error_gradient(problem, start)
    except FitError:
        reason = "These factors cannot be integrated out accurately enough"
    if integrate and not has_grid:
        raise ModelError(f"{reason}. Pass integrate=False.")
    if not integrate:
        warnings.warn(f"{reason}, so they are sampled.", FitNote, stacklevel=5)
    return "grid" if integrate else "sampled", no_error


def node_counts(layout: Layout, nodes: Nodes, method: Method) -> tuple[int, ...]:
    """The user's number of nodes for each factor; none if they are to be chosen at each step."""
    if nodes is None:
        return ()
    if method not in ("grid", "sites"):
        raise ModelError("nodes applies only where ordinal items' factors are integrated out.")
    counts = np.atleast_1d(nodes)
    if counts.dtype.kind != "i" or len(counts) not in (1, layout.n_first_order) or min(counts) < 7:
        raise ModelError(f"nodes must be 7 or more, once or for each factor, not {nodes!r}.")
    return tuple(np.broadcast_to(counts, layout.n_first_order).tolist())


def _error_gradient(problem: Problem, theta: Floats) -> Floats:
    """The correction that ML makes, where propagation's error would show in the estimates."""
    layout, sample, gradient = problem.layout, problem.sample, np.zeros(len(theta))
    if propagation(layout).n_sites == 1:
        return gradient
    estimator = MarginalML(layout, sample)
    estimator.integrator = Propagation(layout.items, layout.pattern, sample.values)
    parts = [p for p in estimator.at(layout, theta).parts.values() if np.isfinite(p.value)]
    sizes = (p.patterns.weights @ abs(propagation_error.errors(p.likelihood)) for p in parts)
    if propagation_error.is_noticeable(mean_error := float(sum(sizes)) / len(sample), len(sample)):
        propagation_error.require_correctable(mean_error)
        for part in parts:
            made = propagation_error.correction(part.likelihood, theta[part.columns], part.nearby)
            gradient[part.columns] += part.patterns.weights @ made.gradients
    return gradient
