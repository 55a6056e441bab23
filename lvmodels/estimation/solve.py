"""Fitting a layout to responses: the one route that fits, forest nodes and DIF tests all take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.responses import Responses
from lvmodels.errors import FitError
from lvmodels.estimation.base import ChiSquare, Estimator, Point
from lvmodels.estimation.conditional import ConditionalML
from lvmodels.estimation.defects import collinear_factors, defects
from lvmodels.estimation.marginal import MarginalML
from lvmodels.estimation.newton import maximise
from lvmodels.estimation.normal import NormalML
from lvmodels.estimation.penalty import PenalisedPoint, Penalty, with_family_priors
from lvmodels.estimation.robust import RobustML
from lvmodels.estimation.start import start_values
from lvmodels.estimation.wls import DiagonalWLS, FullWLS
from lvmodels.linalg import flat_variables, inverse
from lvmodels.lockstep import Steps, alone
from lvmodels.spec.identification import identified, oriented
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.paths import PathLayout

#: The estimators that maximise a likelihood.
LIKELIHOODS = ("ml", "mlr")
_FINAL = 1e-8  # the tolerance of a fit that is reported
_CURVED = 1e-4  # the least eigenvalue of a scaled information that shows a strict maximum
_HAIR = 1e-8  # of a correlation


@dataclass(frozen=True)
class Solution:
    """Where the search ended."""

    estimator: Estimator
    point: Point
    converged: bool
    penalty: Penalty | None = None

    def covariance(self) -> Floats:
        """The covariance of the estimates; at a posterior mode, of the Laplace approximation."""
        return self.estimator.covariance(_with_prior(self.point, self.penalty))

    def quick_covariance(self) -> Floats:
        """Nearly the same, from the expected information, which the search has at hand."""
        point = _with_prior(self.point, self.penalty)
        return self.estimator.sandwich(point, inverse(point.expected_information()))

    @cached_property
    def groups(self) -> list[Matrices]:
        """Each group's matrices."""
        return self.point.layout.all_matrices(self.point.theta)

    @cached_property
    def test(self) -> ChiSquare:
        """The test of exact fit."""
        test, obstacle = self.estimator.test(self.point), self.estimator.obstacle
        return test.withheld(obstacle) if obstacle else test

    @cached_property
    def defects(self) -> list[str]:
        """Why the estimates are inadmissible; empty if they are not."""
        present = self.estimator.responses.group_rows
        texts = (text for g in present for text in defects(self.point.layout, self.groups[g]))
        return list(dict.fromkeys(texts))

    def contributions(self, layout: Layout) -> Floats:
        """The contributions to a layout that frees more of the same model's parameters."""
        if layout is self.point.layout:
            return self.point.contributions()
        return self.estimator.widened(self.point, layout).contributions()


def solve(
    layout: Layout,
    responses: Responses,
    estimator: str,
    penalty: Penalty | None = None,
    start: Floats | None = None,
    tolerance: float = _FINAL,
    most_steps: int = 300,
) -> Solution:
    """Fit to people who are all usable, until a step would gain less than `tolerance`."""
    return alone(solving(layout, responses, estimator, penalty, start, tolerance, most_steps))


def solving(
    layout: Layout,
    responses: Responses,
    estimator: str,
    penalty: Penalty | None,
    start: Floats | None,
    tolerance: float,
    most_steps: int,
) -> Steps[Solution]:
    """The same in steps, for many small samples to take together."""
    penalty = with_family_priors(layout, penalty)
    try:
        with np.errstate(all="ignore"):  # trial steps may leave the parameter space
            method = _estimator_class(estimator, layout)(layout, responses)
            if tolerance >= rough_tolerance(layout):
                method.coarsen()
            yield
            if start is None:
                point = yield from _starting(method, layout)
            else:
                point = method.at(layout, start)
            yield
            search = partial(_search, method, penalty, tolerance, most_steps)
            point, converged = search(point)
            if not converged and penalty is None and not point.runaway:
                point, converged = _search_unmarked(method, search, point)
            # An approximation can lead a search away from a maximum that exists.
            if not converged and tolerance <= _FINAL:
                point, converged = _search_exactly(method, search, point)
            if any(row.op == "~~" for row in layout.unit_anchors.values()):
                theta = oriented(layout, point.theta)
                point = point if theta is point.theta else method.at(layout, theta)
            if converged and tolerance <= _FINAL and method.polish(point):
                point, converged = search(method.at(layout, point.theta))
            if tolerance <= _FINAL:
                point = _off_the_boundary(method, point)
    except np.linalg.LinAlgError as error:
        raise FitError(f"The sample is too degenerate for this model ({error}).") from error
    return Solution(method, point, converged, penalty)


def rough_tolerance(layout: Layout) -> float:
    """A fifth of what estimates gain over the truth by chance: all that stability tests need."""
    return min(layout.n_free / 10, 4.0)


def revisit(
    layout: Layout, responses: Responses, estimator: str, penalty: Penalty | None, theta: Floats
) -> Solution:
    """The solution at given parameter values, such as saved ones, without searching."""
    method = _estimator_class(estimator, layout)(layout, responses)
    return Solution(method, method.at(layout, theta), True, with_family_priors(layout, penalty))


def unidentified(solution: Solution) -> list[int]:
    """The free parameters that can move together without changing the model's predictions."""
    point = solution.point
    family_priors = with_family_priors(point.layout, None)
    if not _flat_parameters(_with_prior(point, family_priors)):
        return []
    # With few people for its parameters, the contributions' outer product is singular anyway.
    has_few = len(solution.estimator.responses) < 2 * point.layout.n_free
    if has_few and solution.converged and not flat_variables(point.information(), _CURVED).any():
        return []
    # A solution can be singular by accident, as at a zero loading; a point nearby cannot.
    start = _first_point(solution.estimator, point.layout).theta
    nudge = np.random.default_rng(0).uniform(0.97, 1.03, len(start))
    with np.errstate(all="ignore"):
        nearby = solution.estimator.at(point.layout, start * nudge + (start == 0) * (nudge - 1))
    return _flat_parameters(
        _with_prior(nearby if np.isfinite(nearby.value) else point, family_priors)
    )


def _estimator_class(name: str, layout: Layout) -> type[Estimator]:
    if name == "ml" and layout.items.any_ordinal and isinstance(layout, PathLayout):
        return ConditionalML
    if name == "ml":
        return MarginalML if layout.items.any_ordinal else NormalML
    return {"mlr": RobustML, "wls": FullWLS, "wlsmv": DiagonalWLS}[name]


def _first_point(method: Estimator, layout: Layout) -> Point:
    return alone(_starting(method, layout))


def _starting(method: Estimator, layout: Layout) -> Steps[Point]:
    for correlated in (True, False):
        start = start_values(layout, method.responses, correlated)
        yield
        point = method.at(layout, start)
        if np.isfinite(point.value):
            return point
    raise FitError(
        "The starting values imply no distribution. Check that fixed variances are positive, fixed "
        "thresholds increase, and fixed covariances are possible."
    )


def _with_prior(point: Point, penalty: Penalty | None) -> Point:
    return point if penalty is None else PenalisedPoint(point, penalty)


def _search(
    method: Estimator, penalty: Penalty | None, tolerance: float, most_steps: int, point: Point
) -> tuple[Point, bool]:
    layout = point.layout

    def evaluate(theta: Floats) -> Point:
        return _with_prior(method.at(layout, theta), penalty)

    while True:
        enough = max(tolerance, method.resolution)
        best, converged = maximise(evaluate, _with_prior(point, penalty), enough, most_steps)
        best = best.likelihood if isinstance(best, PenalisedPoint) else best
        # A point that did not move chose the approximations itself, so they suit it.
        if best is point or not (converged and method.refine(best)):
            return best, converged
        point = method.at(layout, best.theta)


def _search_unmarked(
    method: Estimator, search: Callable[[Point], tuple[Point, bool]], stuck: Point
) -> tuple[Point, bool]:
    """Search again with the markers freed: a weak one cannot change sign while it is fixed."""
    layout = stuck.layout
    markers = [row for row in layout.unit_anchors.values() if row.op == "=~"]
    if markers:
        loose = layout.freeing(markers)
        start = loose.project(layout.all_matrices(_first_point(method, layout).theta))
        unmarked, _ = search(method.at(loose, start))
        point = method.at(
            layout, layout.project(identified(layout, loose.all_matrices(unmarked.theta)))
        )
        if point.value > stuck.value - 1e-3:
            return search(point)
    return stuck, False


def _search_exactly(
    method: Estimator, search: Callable[[Point], tuple[Point, bool]], stuck: Point
) -> tuple[Point, bool]:
    """Start again without the estimator's approximation, if it has one that it can give up."""
    if method.resolution and method.become_exact(first := _first_point(method, stuck.layout)):
        return search(method.at(stuck.layout, first.theta))
    return stuck, False


def _off_the_boundary(method: Estimator, point: Point) -> Point:
    """A search can creep so near a perfect correlation that derivatives there are only rounding."""
    layout, groups = point.layout, point.layout.all_matrices(point.theta)
    if not any(collinear_factors(layout, m) for m in groups):
        return point
    shrinking = 1 - _HAIR * (1 - np.eye(len(layout.factors)))
    theta = layout.project([m._replace(factor_cov=m.factor_cov * shrinking) for m in groups])
    inside = method.at(layout, theta)
    return inside if np.isfinite(inside.value) else point


def _flat_parameters(point: Point) -> list[int]:
    return np.flatnonzero(flat_variables(point.expected_information(), 1e-9)).tolist()
