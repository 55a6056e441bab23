"""What each estimator says of parameters that the model holds still, without fitting again."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.estimation.group_part import GroupPart
from lvmodels.estimation.marginal import MarginalML, MarginalPoint
from lvmodels.estimation.normal_point import NormalPoint
from lvmodels.estimation.solve import Solution
from lvmodels.estimation.wls import LeastSquaresPoint
from lvmodels.likelihood.normal_sample import summed_products
from lvmodels.likelihood.propagation import Propagation
from lvmodels.likelihood.response_derivatives import response_derivatives
from lvmodels.linalg import column_dots
from lvmodels.spec.layout import Layout
from lvmodels.spec.moves import Moves, outer_rows
from lvmodels.spec.parameter import Parameter

_CELLS_AT_ONCE = 2**22
#: The share of a row's information that rounding, a grid or propagation can leave unexplained
#: although the free parameters can do all that the row does.
_ROUNDING, _GRID_ERROR, _PROPAGATION_ERROR = 1e-9, 1e-6, 1e-3

#: Runs of people, with their contributions to each row.
type Runs = Iterator[tuple[Ints, Floats]]


class Evidence(NamedTuple):
    """For some rows: the gradient, the information in each alone, and that shared with the free."""

    rows: Sequence[Parameter]
    gradient: Floats
    alone: Floats
    shared: Floats  # free parameters x rows
    contributions: Callable[[], Runs]
    error: float = _ROUNDING


def evidence(solution: Solution, rows: Sequence[Parameter]) -> Iterator[Evidence]:
    """On a part of the rows at a time. The information is the expected one."""
    point = solution.point
    if isinstance(point, LeastSquaresPoint):
        size = max(
            _CELLS_AT_ONCE // max(len(point.residual), len(solution.estimator.responses)), 64
        )
        for some in batched(rows, size, strict=False):
            yield _least_squares(solution, point, some)
    elif isinstance(point, NormalPoint):
        for g in point.fits:
            if of_group := [row for row in rows if row.group == g]:
                yield _normal(solution, point, of_group)
    else:
        yield from _marginal(solution, rows)


def _least_squares(
    solution: Solution, point: LeastSquaresPoint, rows: Sequence[Parameter]
) -> Evidence:
    wide, n = solution.estimator.at(*_only(solution, rows)), len(rows)
    assert isinstance(wide, LeastSquaresPoint)
    jacobian = wide.jacobian[:, :n]

    def contributions() -> Runs:
        yield np.arange(len(solution.estimator.responses)), wide.contributions()[:, :n]

    alone = column_dots(jacobian, jacobian)
    return Evidence(rows, wide.gradient[:n], alone, point.jacobian.T @ jacobian, contributions)


def _normal(solution: Solution, point: NormalPoint, rows: Sequence[Parameter]) -> Evidence:
    g, layout = rows[0].group, point.layout
    (fit, d_mean, d_cov), moves = point.parts[g], Moves(layout, solution.groups[g], rows, True)
    sample, u, v = fit.sample, moves.u, moves.v
    by_mean, by_cov = u * moves.levels[:, None], outer_rows(u, v)
    weighted, flat = (
        fit.precisions * sample.sizes[:, None, None],
        fit.precisions.reshape(-1, fit.cov.size).T,
    )
    uu, vv, uv = outer_rows(u, u) @ flat, outer_rows(v, v) @ flat, by_cov @ flat
    alone = (uu * (vv + moves.levels[:, None] ** 2) + uv**2) @ sample.sizes
    pulled = summed_products(weighted, d_cov, fit.precisions).reshape(len(d_cov), -1)
    shared = np.zeros((layout.n_free, len(rows)))
    shared[layout.placements[g].columns] = (
        d_mean @ weighted.sum(axis=0) @ by_mean.T + (by_cov @ pulled.T).T
    )

    def contributions() -> Runs:
        responses = solution.estimator.responses
        members = np.arange(len(responses))[responses.group_rows[g]]
        size = max(_CELLS_AT_ONCE // 16 // max(len(rows), fit.cov.size), 1)
        for start in range(0, len(members), size):
            run = slice(start, start + size)
            patterns, deviations = (
                sample.pattern_of[run],
                np.nan_to_num(sample.values[run] - fit.mean),
            )
            pulls = np.matvec(fit.precisions[patterns], deviations)
            gradients = (pulls @ u.T) * (pulls @ v.T + moves.levels) - uv.T[patterns]
            yield members[run], gradients * sample.weights[run, None]

    gradient = by_mean @ fit.by_mean + 2 * (by_cov @ fit.by_cov.ravel())
    return Evidence(rows, gradient, alone, shared, contributions)


def _marginal(solution: Solution, rows: Sequence[Parameter]) -> Iterator[Evidence]:
    """A row at zero may lie outside what the integrator covers, so the posterior speaks for it."""
    estimator, point = solution.estimator, solution.point
    assert isinstance(estimator, MarginalML) and isinstance(point, MarginalPoint)
    at_zero = [row for row in rows if row.value == 0 and row.op in ("=~", "~", "~~")]
    others = [row for row in rows if row.value != 0 or row.op not in ("=~", "~", "~~")]
    only = _only(solution, others) if others else None
    for g, part in point.parts.items():
        if of_group := [row for row in at_zero if row.group == g]:
            yield _of_patterns(solution, part, of_group, _from_posterior(solution, part, of_group))
        if only and (of_group := [row for row in others if row.group == g]):
            gradients = estimator.part(*only, g).contributions
            runs = [(np.arange(len(gradients)), gradients)]
            yield _of_patterns(solution, part, of_group, runs.__iter__)


def _from_posterior(
    solution: Solution, part: GroupPart, rows: Sequence[Parameter]
) -> Callable[[], Runs]:
    moves = Moves(solution.point.layout, solution.groups[part.group], rows, joint=False)
    by_cov, terms = 2 * outer_rows(moves.u, moves.v), part.term_deviations

    def gradients() -> Runs:
        for people, first, second in response_derivatives(part.likelihood, part.matrices):
            levels = moves.levels + terms[people] @ moves.by_term.T
            yield (
                people,
                first @ moves.u.T * levels + (by_cov @ second.reshape(len(people), -1).T).T,
            )

    return gradients


def _of_patterns(
    solution: Solution, part: GroupPart, rows: Sequence[Parameter], gradients: Callable[[], Runs]
) -> Evidence:
    """The information is the outer product of the distinct answers' gradients."""
    weights, responses = part.patterns.weights, solution.estimator.responses
    gradient, alone = np.zeros((2, len(rows)))
    shared = np.zeros((len(part.columns), len(rows)))
    for patterns, by_row in gradients():
        weighted = by_row * weights[patterns, None]
        gradient += weighted.sum(axis=0)
        alone += column_dots(weighted, by_row)
        shared += part.contributions[patterns].T @ weighted

    def contributions() -> Runs:
        members = np.arange(len(responses))[responses.group_rows[part.group]]
        places = np.arange(len(weights))[part.patterns.places]
        for patterns, by_row in gradients():
            inside = (places >= patterns[0]) & (places <= patterns[-1])
            people = members[inside]
            yield people, by_row[places[inside] - patterns[0]] * responses.weights[people, None]

    with_all = np.zeros((solution.point.layout.n_free, len(rows)))
    with_all[part.columns] = shared
    error = _PROPAGATION_ERROR if isinstance(part.integrator, Propagation) else _GRID_ERROR
    return Evidence(rows, gradient, alone, with_all, contributions, error)


def _only(solution: Solution, rows: Sequence[Parameter]) -> tuple[Layout, Floats]:
    """The estimates in a layout that frees only these rows, and one in any other group."""
    layout = solution.point.layout
    estimates = dict(zip(layout.table, layout.read(solution.groups).tolist(), strict=True))
    groups = {row.group for row in rows}
    free = [*rows, *{r.group: r for r in layout.table if r.group not in groups}.values()]
    chosen = set(free)
    table = [Parameter(*r.key, r.group, value=x) for r, x in estimates.items() if r not in chosen]
    table += [row.freed(place) for place, row in enumerate(free)]
    return layout.with_table(table), np.array([estimates.get(row, 0.0) for row in free])
