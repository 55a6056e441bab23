"""The M2 and C2 tests: does a marginal model reproduce single items and pairs of items?

A person's residual is their margins' expectation given their answers, less the margins' mean. That
is the score of a model tilted along the margins, so it has mean 0 whenever answers are missing at
random, as under skip logic. With complete answers it is the usual residual.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items
from lvmodels.data.pairwise import pairwise_moments
from lvmodels.data.responses import Responses, sum_by
from lvmodels.estimation.base import ChiSquare, Point
from lvmodels.estimation.blocks import Block, Blocks
from lvmodels.estimation.implied import ImpliedMargins
from lvmodels.estimation.spread import Fitted, Shares, Spread
from lvmodels.likelihood.shared import SharedLikelihood
from lvmodels.linalg import generalised_inverse, whitener

_MOST_MAGNIFIED = 10.0  # of a residual correlation, for the people who did not answer the pair
_MOST_ENTRIES, _MOST_PRODUCTS = 1.2e8, 4e11  # about 1 GB, and half a minute


class GroupMargins:
    """One group's observed margins, beside what a model implies for them."""

    def __init__(
        self,
        responses: Responses,
        group: int,
        likelihood: SharedLikelihood,
        moves: Floats,
        columns: Ints,
    ) -> None:
        self.columns, self.rows = columns, np.arange(len(responses))[responses.group_rows[group]]
        self.values, self.weights = responses.values[self.rows], responses.weights[self.rows]
        centre, sd, _ = pairwise_moments(self.values)
        self.implied = ImpliedMargins(likelihood, moves, centre, np.where(sd > 0, sd, 1.0))
        self.observed = self.implied.totals(self.values, self.weights) / len(self.rows)
        given = responses.observed[self.rows]
        self.coverage = given.T * self.weights @ given / len(self.rows)
        self.seen = np.flatnonzero(self.coverage[self.implied.first, self.implied.second])

    def residual_correlations(self) -> Floats:
        """Observed less implied correlations of the answers; NaN for pairs nobody gave."""
        implied = self.implied
        # The model fills the gaps, so only those who answered a pair can show its misfit.
        diluted = implied.correlations(self.observed) - implied.correlations(implied.mean)
        magnified = diluted / self.coverage.clip(1 / _MOST_MAGNIFIED)
        return np.where(self.coverage > 0, magnified, np.nan)

    def whitened(self) -> tuple[Floats, Floats]:
        """The residuals and their Jacobian, with unit covariance if nothing were missing."""
        columns = np.column_stack([self.observed - self.implied.mean, self.implied.jacobian()])
        white = self._whiten(columns[self.seen]) * np.sqrt(len(self.rows))
        return white[:, 0], white[:, 1:]

    def shares(self, span: slice) -> Iterator[Shares]:
        """Each person's share of the whitened residuals."""
        implied, whiten = self.implied, self._whiten
        for people in implied.blocks(np.arange(len(self.rows))):
            residuals = (implied.expected(self.values[people]) - implied.mean)[:, self.seen]
            residuals *= self.weights[people, None] / np.sqrt(len(self.rows))
            yield Shares(self.rows[people], span, whiten(residuals.T).T)

    @cached_property
    def _whiten(self) -> Callable[[Floats], Floats]:
        cov = self.implied.covariance()
        if len(self.seen) < len(cov):
            cov = cov[np.ix_(self.seen, self.seen)]
        try:
            root = np.linalg.cholesky(cov)
        except np.linalg.LinAlgError:
            return whitener(cov).T.__matmul__
        return lambda x: solve_triangular(root, x, lower=True, check_finite=False)


def test(responses: Responses, groups: dict[int, GroupMargins], point: Point) -> ChiSquare:
    """The part of the whitened residuals that no change of the parameters could remove."""
    name, n = _name(responses.items), len(responses) - len(groups)
    by_person, n_free = responses.is_complex or not responses.is_complete, point.layout.n_free
    sizes = np.array([len(margins.seen) for margins in groups.values()], float)
    people = np.array([len(margins.rows) for margins in groups.values()])
    widths = np.array([len(margins.columns) for margins in groups.values()])
    entries = sizes @ (sizes + widths) + 2 * (sizes * (sizes + widths)).max()  # kept, and in use
    if entries > _MOST_ENTRIES or by_person * people @ sizes**2 > _MOST_PRODUCTS:
        return ChiSquare(name, np.nan, int(sizes.sum()) - n_free, n, len(groups)).withheld(
            f"{name} on {sizes.sum():,.0f} margins would take too much time or memory; test fewer "
            "items at a time"
        )
    residuals, blocks, spans, end = [], [], {}, 0
    for margins in groups.values():
        residual, jacobian = margins.whitened()
        spans[margins], end = slice(end, end + len(residual)), end + len(residual)
        residuals.append(residual)
        blocks.append(Block(spans[margins], margins.columns, jacobian))
    fitted, correction = Fitted(Blocks((end, n_free), blocks)), (1.0, 0.0)
    if fitted.df > 0 and by_person:
        shares = (block for margins, span in spans.items() for block in margins.shares(span))
        if responses.is_complete:
            correction = Spread.of(responses, shares, fitted).correction(fitted.df)
        else:
            correction = _spread_with_gaps(responses, shares, fitted, point).correction(fitted.df)
    statistic = fitted.left(np.concatenate(residuals))
    return ChiSquare(name, statistic, fitted.df, n, len(groups), *correction)


def independence_test(responses: Responses) -> ChiSquare:
    """The baseline of CFI and TLI: independent items leave only each pair's correlation."""
    statistic, df, by_chance = 0.0, 0, 0.0
    for rows in responses.group_rows.values():
        given, weights = responses.observed[rows], responses.weights[rows]
        share = weights[:, None] * given / np.maximum(weights @ given, 1e-300)
        z = np.nan_to_num(responses.values[rows] - np.nansum(share * responses.values[rows], 0))
        sd = np.sqrt((share * z**2).sum(axis=0))
        z /= np.where(sd > 1e-12, sd, np.inf)
        sizes, sums = given.T * weights @ given, z.T * weights @ z
        seen = np.triu(sizes > 0, 1)
        statistic, df = statistic + (sums[seen] ** 2 / sizes[seen]).sum(), df + int(seen.sum())
        for j in range(len(sd)) if responses.is_complex else ():
            both = given[:, seen[j]] & given[:, [j]]
            products = (z[:, seen[j]] * z[:, [j]] - sums[j, seen[j]] / sizes[j, seen[j]]) * both
            shares = products * weights[:, None] / np.sqrt(sizes[j, seen[j]])
            if responses.cluster is not None:
                shares = sum_by(shares, responses.cluster[rows])
            by_chance += np.vdot(shares, shares)
    scaling = by_chance / df if by_chance else 1.0  # Rao and Scott's mean design effect
    n_groups = len(responses.group_rows)
    n = len(responses) - n_groups
    return ChiSquare(_name(responses.items), statistic, df, n, n_groups, scaling)


def _spread_with_gaps(
    responses: Responses, shares: Iterator[Shares], fitted: Fitted, point: Point
) -> Spread:
    """With gaps, the estimates also take up some of the residuals that their Jacobian leaves.

    That part is the shares' regression on people's contributions, leaving out each person's
    product with themselves, which would count noise as explained.
    """
    weights, weighted = responses.weights, point.contribution_blocks()
    contributions = weighted.scaled(1 / weights)
    precision = generalised_inverse(contributions.gram(weighted).dense())[0]
    groups = dict(zip(responses.group_rows, contributions.parts, strict=True))
    slopes: dict[slice, Floats] = {}  # a span x its group's contributions
    sums, everyone = np.zeros(2), np.arange(len(responses))

    def regressed(block: Shares) -> Shares:
        people, span, values = block
        rows, _, of_group = groups[responses.group[people][0]]
        predictors = of_group[np.searchsorted(everyone[rows], everyone[people])]
        columns, jacobian, bread = fitted.at(span)
        pulls = values @ jacobian
        lengths = np.vecdot(values, values) - np.vecdot(pulls @ bread, pulls)
        leverages = np.vecdot(predictors @ precision[np.ix_(columns, columns)], predictors)
        slopes[span] = slopes.get(span, 0.0) + values.T @ predictors
        sums[:] += lengths @ (1 / weights[people]), lengths @ leverages
        return block

    mean, half_variance = Spread.of(responses, map(regressed, shares), fitted)
    total, self_explained = sums
    explained, fittable = -self_explained, np.zeros_like(precision)
    for span, by_column in slopes.items():
        columns, jacobian, _ = fitted.at(span)
        explained += np.vdot(by_column @ precision[np.ix_(columns, columns)], by_column)
        fittable[np.ix_(columns, columns)] += jacobian.T @ by_column
    explained -= np.vdot(fitted.bread @ fittable, fittable @ precision)
    kept = 1 - np.clip(explained / total, 0.0, 0.9)
    mean, half_variance = mean * kept, half_variance * kept
    if responses.is_complex:
        return Spread(mean, half_variance)
    # Gaps only take information away. More spread than complete answers would have is misfit.
    mean = min(mean, fitted.df)
    return Spread(mean, min(half_variance, mean))


def _name(items: Items) -> str:
    return "M2" if set(items.n_categories) == {2} else "C2"
