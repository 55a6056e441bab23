"""What each estimator says of parameters that the model holds still, without fitting again."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import batched, chain, zip_longest
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.estimation.group_part import GroupPart
from lvmodels.estimation.marginal import MarginalML, MarginalPoint
from lvmodels.estimation.normal_point import NormalPoint
from lvmodels.estimation.solve import Solution
from lvmodels.estimation.wls import LeastSquaresPoint
from lvmodels.likelihood import normal_derivatives as derivatives
from lvmodels.likelihood.propagation import Propagation
from lvmodels.likelihood.response_derivatives import response_derivatives
from lvmodels.linalg import column_dots
from lvmodels.spec.layout import Layout
from lvmodels.spec.moves import ModelMoments
from lvmodels.spec.parameter import Parameter

_CELLS_AT_ONCE, _PEOPLE_AT_ONCE = 2**22, 256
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
    columns: Ints  # the free parameters that share any
    shared: Floats  # those x rows
    contributions: Callable[[], Runs]
    error: float = _ROUNDING


def evidence(solution: Solution, rows: Sequence[Parameter]) -> Iterator[Evidence]:
    """On a part of the rows at a time. The information is the expected one."""
    point, by_group = solution.point, dict[int, list[Parameter]]()
    for row in rows:
        by_group.setdefault(row.group, []).append(row)
    widest = max(len(placement.columns) for placement in point.layout.placements)
    size = 4 * _CELLS_AT_ONCE // max(widest, _PEOPLE_AT_ONCE)
    if isinstance(point, LeastSquaresPoint):
        longest = max(max(m.influence.shape) for m in point.estimator.moments.values())
        size = max(_CELLS_AT_ONCE // longest, 64)
    # A turn has some rows of every group, which least squares evaluates in one go.
    for turn in zip_longest(*(batched(of_g, size, strict=False) for of_g in by_group.values())):
        parts = [some for some in turn if some]
        if isinstance(point, LeastSquaresPoint):
            yield from _least_squares(solution, point, [row for some in parts for row in some])
        elif isinstance(point, NormalPoint):
            yield from (_normal(solution, point, s) for s in parts if s[0].group in point.parts)
        else:
            yield from _marginal(solution, parts)


def _least_squares(
    solution: Solution, point: LeastSquaresPoint, rows: Sequence[Parameter]
) -> Iterator[Evidence]:
    wide = solution.estimator.at(*_only(solution, rows))
    assert isinstance(wide, LeastSquaresPoint)
    by_person, blocks = cache(wide.contribution_blocks), wide.jacobian.parts

    def contributions(block: int, n: int) -> Runs:
        parts = by_person().parts
        for people, _, values in parts if len(blocks) == 1 else [parts[block]]:
            yield np.asarray(people), values[:, :n]

    for at, ((_, places, moves), free) in enumerate(zip(blocks, point.jacobian.parts, strict=True)):
        if n := int(places.searchsorted(len(rows))):
            some, moves = [rows[place] for place in places[:n]], moves[:, :n]
            alone, shared = column_dots(moves, moves), free.values.T @ moves
            runs = partial(contributions, at, n)
            yield Evidence(some, wide.gradient[places[:n]], alone, free.columns, shared, runs)


def _normal(solution: Solution, point: NormalPoint, rows: Sequence[Parameter]) -> Evidence:
    g = rows[0].group
    fit, free, moments = point.parts[g]
    moves = moments.of_rows(rows)
    shared, alone = derivatives.shared_information(fit, free, moves)

    def contributions() -> Runs:
        members = _members(solution, g)
        for people, values in derivatives.contribution_runs(fit, moves, _PEOPLE_AT_ONCE):
            yield members[people], values

    columns = point.layout.placements[g].columns
    return Evidence(rows, derivatives.gradient(fit, moves), alone, columns, shared, contributions)


def _marginal(solution: Solution, by_group: Sequence[Sequence[Parameter]]) -> Iterator[Evidence]:
    """A row at zero may lie outside what the integrator covers, so the posterior speaks for it."""
    estimator, point = solution.estimator, solution.point
    assert isinstance(estimator, MarginalML) and isinstance(point, MarginalPoint)
    others = [row for rows in by_group for row in rows if not _is_at_zero(row)]
    only = _only(solution, others) if others else None
    for rows in by_group:
        if not (part := point.parts.get(rows[0].group)):
            continue
        if some := [row for row in rows if _is_at_zero(row)]:
            yield _of_patterns(solution, part, some, _from_posterior(solution, part, some))
        if only and (some := [row for row in rows if not _is_at_zero(row)]):
            gradients = estimator.part(*only, part.group).contributions
            runs = [(np.arange(len(gradients)), gradients)]
            yield _of_patterns(solution, part, some, runs.__iter__)


def _is_at_zero(row: Parameter) -> bool:
    return row.value == 0 and row.op in ("=~", "~", "~~")


def _from_posterior(
    solution: Solution, part: GroupPart, rows: Sequence[Parameter]
) -> Callable[[], Runs]:
    moments = ModelMoments(solution.point.layout, solution.groups[part.group], joint=False)
    moves = moments.of_rows(rows)
    basis, (to, source, weights, _, _) = moves
    levels, by_term = basis[-1, source] * weights, moments.levels_by_term(moves)
    p, terms = len(basis) - 1, part.term_deviations
    # An item's own column picks an entry, so only the other columns need products.
    others = np.unique([to, source])
    others = others[others >= p]
    to, source = (np.where(at < p, at, p + others.searchsorted(at)) for at in (to, source))
    columns = basis[:-1, others]

    def gradients() -> Runs:
        for people, first, second in response_derivatives(part.likelihood, part.matrices):
            first = np.hstack([first, first @ columns])
            second = np.concatenate([second, second @ columns], axis=2)
            second = np.concatenate([second, columns.T @ second], axis=1)
            by_mean = first[:, to] * (levels + terms[people] @ by_term.T)
            yield people, by_mean + 2 * weights * second[:, to, source]

    return lambda: _gathered(gradients())


def _gathered(runs: Runs) -> Runs:
    """Joined until they are long enough for quick matrix products."""
    held: list[tuple[Ints, Floats]] = []
    for run in chain(runs, [None]):
        held += [run] if run else []
        if held and (not run or sum(len(people) for people, _ in held) >= _PEOPLE_AT_ONCE):
            people, values = map(np.concatenate, zip(*held, strict=True))
            yield people, values
            held = []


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
        members = _members(solution, part.group)
        places = np.arange(len(weights))[part.patterns.places]
        for patterns, by_row in gradients():
            inside = (places >= patterns[0]) & (places <= patterns[-1])
            people = members[inside]
            yield people, by_row[places[inside] - patterns[0]] * responses.weights[people, None]

    error = _PROPAGATION_ERROR if isinstance(part.integrator, Propagation) else _GRID_ERROR
    return Evidence(rows, gradient, alone, part.columns, shared, contributions, error)


def _members(solution: Solution, group: int) -> Ints:
    responses = solution.estimator.responses
    return np.arange(len(responses))[responses.group_rows[group]]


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
