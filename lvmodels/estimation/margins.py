"""The M2 and C2 tests: does a marginal model reproduce single items and pairs of items?

The margins are each ordinal item's category shares, each numeric item's mean and mean square, and
the mean product of every pair. With missing answers, a margin uses everyone who gave it, and the
margins' covariance follows their overlap.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items
from lvmodels.data.pairwise import pairwise_moments
from lvmodels.data.responses import Responses, missing_patterns
from lvmodels.estimation.base import ChiSquare
from lvmodels.likelihood.grid import Grid
from lvmodels.linalg import column_basis, whitener

# Three Gauss-Hermite points stand in for a numeric answer, exactly up to its fifth moment.
_POINTS = np.array([-np.sqrt(3), 0.0, np.sqrt(3)])[:, None]
_CHANCES = np.array([1 / 6, 2 / 3, 1 / 6])[:, None]


@dataclass(frozen=True)
class _Answer:
    """An item's distribution at each node. Arrays end in possible answers x nodes."""

    values: Floats  # centred and scaled
    chances: Floats
    singles: Floats  # the item's own margins, as functions of the answer
    d_logp: Floats  # first axis: its table rows' local parameters
    jacobian: Floats  # those local parameters x free parameters


class GroupMargins:
    """One group's observed margins, beside what a model implies for them."""

    def __init__(self, responses: Responses, group: int, columns: Ints) -> None:
        self.items, self.columns = responses.items, columns
        self.rows = responses.group_rows[group]
        self.values, self.weights = responses.values[self.rows], responses.weights[self.rows]
        self.centre, sd, self.correlations = pairwise_moments(self.values)
        self.unit = np.where(sd > 0, sd, 1.0)
        p = len(sd)
        sizes = [k - 1 if k else 2 for k in self.items.n_categories]
        owners = np.repeat(np.arange(p), sizes)
        self.pairs = np.triu_indices(p, 1)
        self.first, self.second = (np.concatenate([owners, side]) for side in self.pairs)
        self.n_singles = len(owners)
        self.levels = np.arange(len(owners)) - np.searchsorted(owners, owners) + 1

    @classmethod
    def of_model(
        cls, responses: Responses, group: int, slopes: Floats, cuts: Floats, grid: Grid,
        table: Floats, d_table: Floats, jacobian: Floats, columns: Ints,
    ) -> GroupMargins:  # fmt: skip
        """The margins under a fitted model, from its table of log-probabilities."""
        margins, items = cls(responses, group, columns), responses.items
        answers = []
        for j, k in enumerate(items.n_categories):
            rows = slice(items.first_row[j], items.first_row[j] + (k or 3))
            if k:
                y, chances = np.arange(k, dtype=float)[:, None], np.exp(table[rows])
                amounts = np.eye(k)[:, :, None]
            else:
                y = (slopes[j] @ grid.nodes - cuts[j, 0] + _POINTS) / (cuts[j, 1] - cuts[j, 0])
                chances, amounts = _CHANCES, y ** np.arange(3)[:, None, None]
            d_logp = (d_table[rows, :, None] * amounts[:, None]).reshape(-1, len(y), table.shape[1])
            local = jacobian[rows].reshape(len(d_logp), -1)
            answers.append(margins._answer(j, y, chances, d_logp, local))
        margins._imply(answers, np.exp(grid.log_weights))
        return margins

    @classmethod
    def of_independence(cls, responses: Responses, group: int, offset: int) -> GroupMargins:
        """The margins of independent items, each with its own observed distribution."""
        margins = cls(responses, group, np.empty(0, dtype=int))
        margins.columns = offset + np.arange(margins.n_singles)
        answers = []
        for j, k in enumerate(responses.items.n_categories):
            if k:
                counts = responses.category_counts[group, j, :k, None].clip(0.5)
                y, chances = np.arange(k, dtype=float)[:, None], counts / counts.sum()
            else:
                y, chances = margins.centre[j] + margins.unit[j] * _POINTS, _CHANCES
            # In an exponential family of its own margins, an item's log p moves as they deviate.
            singles = margins._singles(j, y)
            d_logp = singles - (chances * singles).sum(axis=1, keepdims=True)
            local = np.eye(margins.n_singles)[margins.first[: margins.n_singles] == j]
            answers.append(margins._answer(j, y, chances, d_logp, local))
        margins._imply(answers, np.ones(1))
        return margins

    def residual_correlations(self) -> Floats:
        """Observed less implied correlations of the answers; NaN for pairs nobody gave."""
        given = ~np.isnan(self.values)
        together = given.T.astype(float) @ given > 0
        return np.where(together, self.correlations - self.implied_correlations, np.nan)

    def whitened(self, by_person: bool) -> tuple[Floats, Floats, Floats | None]:
        """Residuals, their Jacobian and people's shares of them, with unit covariance."""
        patterns, members = missing_patterns(~np.isnan(self.values))
        gives = patterns[:, self.first] & patterns[:, self.second]
        overlap = gives.T * np.array([self.weights[rows].sum() for rows in members]) @ gives
        keep = np.flatnonzero(overlap.diagonal() > 0)
        counts = overlap.diagonal()[keep]
        cov = (self.cov * overlap)[np.ix_(keep, keep)] / counts / counts[:, None]
        z = np.nan_to_num((self.values - self.centre) / self.unit)
        singles = np.hstack(
            [self._singles(j, y[:, None])[..., 0].T for j, y in enumerate(self.values.T)]
        )
        singles = np.nan_to_num(singles)
        sums = np.concatenate([self.weights @ singles, (z.T * self.weights @ z)[self.pairs]])
        parts = [(sums[keep] / counts - self.mean[keep])[:, None], self.jacobian[keep]]
        if by_person:
            observed = np.hstack([singles, z[:, self.pairs[0]] * z[:, self.pairs[1]]])
            given = ~np.isnan(self.values[:, self.first] + self.values[:, self.second])
            shares = (observed[:, keep] - sums[keep] / counts) * given[:, keep] / counts
            parts.append(shares.T * self.weights)
        try:
            white = solve_triangular(np.linalg.cholesky(cov), np.hstack(parts), lower=True)
        except np.linalg.LinAlgError:
            white = whitener(cov).T @ np.hstack(parts)
        residual, jacobian, people = np.split(white, [1, 1 + len(self.columns)], axis=1)
        return residual[:, 0], jacobian, people.T if by_person else None

    def _singles(self, j: int, y: Floats) -> Floats:
        levels = self.levels[self.first[: self.n_singles] == j][:, None, None]
        if self.items.ordinal[j]:
            return (y == levels) * 1.0
        return ((y - self.centre[j]) / self.unit[j]) ** levels

    def _answer(self, j: int, y: Floats, chances: Floats, d_logp: Floats, local: Floats) -> _Answer:
        values = (y - self.centre[j]) / self.unit[j]
        return _Answer(values, chances, self._singles(j, y), d_logp, local)

    def _imply(self, answers: list[_Answer], node_weights: Floats) -> None:
        """Mean, covariance and Jacobian of the margins. Given the node, items are independent."""
        size = len(self.first)
        means = np.array([(a.chances * a.values).sum(axis=0) for a in answers])
        variances = np.array([(a.chances * a.values**2).sum(axis=0) for a in answers]) - means**2
        expected = np.empty((size, len(node_weights)))
        self.cov, self.jacobian = np.zeros((size, size)), np.zeros((size, len(self.columns)))
        for j, answer in enumerate(answers):
            own = np.flatnonzero((self.first == j) | (self.second == j))
            n_singles = len(answer.singles)
            partners = (self.first + self.second - j)[own[n_singles:]]
            margins = np.empty((len(own), len(answer.values), len(node_weights)))
            margins[:n_singles] = answer.singles
            margins[n_singles:] = answer.values * means[partners, None]
            expected[own] = (answer.chances * margins).sum(axis=1)
            deviations = (margins - expected[own, None]).reshape(len(own), -1)
            weighted = deviations * (answer.chances * node_weights).ravel()
            self.cov[own[:, None], own] += weighted @ deviations.T
            d_logp = answer.d_logp.reshape(len(answer.d_logp), -1)
            self.jacobian[own] += weighted @ d_logp.T @ answer.jacobian
        self.mean = expected @ node_weights
        expected -= self.mean[:, None]
        self.cov += expected * node_weights @ expected.T
        products = np.arange(self.n_singles, size)
        self.cov[products, products] += (variances * node_weights @ variances.T)[self.pairs]
        means -= (means @ node_weights)[:, None]
        cov = means * node_weights @ means.T + np.diag(variances @ node_weights)
        self.implied_correlations = cov / np.sqrt(np.outer(cov.diagonal(), cov.diagonal()))


def test(responses: Responses, groups: dict[int, GroupMargins], n_free: int) -> ChiSquare:
    """The part of the whitened residuals that no change of the parameters could remove."""
    parts = [margins.whitened(responses.is_complex) for margins in groups.values()]
    residual = np.concatenate([part[0] for part in parts])
    jacobian = np.zeros((len(residual), n_free))
    people = np.zeros((len(responses) * responses.is_complex, len(residual)))
    end = 0
    for margins, (own, own_jacobian, own_people) in zip(groups.values(), parts, strict=True):
        start, end = end, end + len(own)
        jacobian[start:end, margins.columns] = own_jacobian
        if own_people is not None:
            people[margins.rows, start:end] = own_people
    basis = column_basis(jacobian)
    df = len(residual) - basis.shape[1]
    scaling = 1.0
    if responses.is_complex and df > 0:  # Rao and Scott's mean design effect
        totals = responses.cluster_totals(people)
        scaling = ((totals**2).sum() - ((totals @ basis) ** 2).sum()) / df
    statistic = residual @ residual - ((residual @ basis) ** 2).sum()
    name = _name(responses.items)
    return ChiSquare(name, statistic, df, len(responses) - len(groups), len(groups), scaling)


def independence_test(responses: Responses) -> ChiSquare:
    """The baseline of CFI and TLI."""
    groups, n_free = {}, 0
    for g in responses.group_rows:
        groups[g] = GroupMargins.of_independence(responses, g, n_free)
        n_free += groups[g].n_singles
    return test(responses, groups, n_free)


def _name(items: Items) -> str:
    return "M2" if set(items.n_categories) == {2} else "C2"
