"""Modification indices: the score test of freeing each parameter that the model holds still."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy import special

from lvmodels.arrays import Floats
from lvmodels.errors import FitError
from lvmodels.estimation.base import between
from lvmodels.estimation.freeing import Evidence, evidence
from lvmodels.estimation.marginal import MarginalML
from lvmodels.estimation.solve import Solution
from lvmodels.inference.estimates import Estimates
from lvmodels.linalg import column_dots, inverse
from lvmodels.spec.parameter import Parameter
from lvmodels.spec.structure import Key


def modification_indices(fit: Estimates) -> pd.DataFrame:
    """See `Fit.modification_indices`."""
    if not fit.converged:
        raise FitError("The fit did not converge, so it has no modification indices.")
    fit.problem.refuse_if_outnumbered("Modification indices")
    tests, rows, results = _ScoreTests(fit), list[Parameter](), [np.empty((0, 3))]
    for some in evidence(fit.solution, _candidates(fit)):
        rows += some.rows
        results.append(tests.of(some))
    numbers = np.vstack(results)
    order = np.argsort(-numbers[:, 0], kind="stable")[: np.isfinite(numbers[:, 0]).sum()]
    rows, (mi, epc, statistic) = [rows[at] for at in order], numbers[order].T
    labels = fit.problem.codebook.group_labels or [None]
    columns = {name: [getattr(row, name) for row in rows] for name in ("lhs", "op", "rhs")}
    columns["group"] = [labels[row.group] for row in rows]
    return pd.DataFrame(columns | {"mi": mi, "epc": epc, "pvalue": special.chdtrc(1, statistic)})


class _ScoreTests:
    """Each row is judged net of the free parameters, which would move with it."""

    def __init__(self, fit: Estimates) -> None:
        solution = self.solution = fit.solution
        point, estimator, n = solution.point, solution.estimator, len(fit.problem.sample)
        information, self.gradient = point.expected_information(), point.gradient
        self.bread = self.bread_of_data = inverse(information)
        if penalty := solution.penalty:
            self.bread = inverse(information + np.diag(penalty.precision))
            self.gradient = self.gradient + penalty.precision * (penalty.mean - point.theta)
        # An outer product loses a person to each parameter, as a regression's residuals do.
        self.kept = max(1 - len(information) / n, 0.0) if isinstance(estimator, MarginalML) else 1.0
        is_robust = estimator.is_robust or fit.estimator == "wlsmv"
        self.spread = _Spread(solution, self.bread) if is_robust else None

    def of(self, some: Evidence) -> Floats:
        """Rows x the index, the expected change and a chi-square; NaN for an unidentified row."""
        columns, shared = some.columns, some.shared
        following = self.bread[:, columns] @ shared
        left = left_by_data = some.alone - column_dots(shared, following[columns])
        if self.solution.penalty:
            by_data = self.bread_of_data[np.ix_(columns, columns)] @ shared
            left_by_data = some.alone - column_dots(shared, by_data)
        left = np.where(left_by_data > some.error * some.alone, left, np.nan)
        gradient = some.gradient - self.gradient @ following
        # A tied row changes by its own step, less what the parameter that it leaves gives way.
        giving_way = [
            sum(weight * following[place, at] for place, weight in row.slopes)
            for at, row in enumerate(some.rows)
        ]
        step, squares = gradient / left, self.kept * gradient**2
        variance = self.spread.variance(some, following) if self.spread else left
        statistic = squares / np.where(variance > 0, variance, np.nan)
        return np.column_stack([squares / left, step * (1 - np.array(giving_way)), statistic])


class _Spread:
    """The variance of a net gradient by people's or clusters' contributions (Boos, 1992)."""

    def __init__(self, solution: Solution, bread: Floats) -> None:
        totals, self.responses = solution.point.contribution_blocks(), solution.estimator.responses
        if self.responses.cluster is not None:
            totals = totals.summed_by(self.responses.cluster_places)
        self.totals, self.covariance = totals.compact(), between(bread, totals)
        self.is_valid = not solution.estimator.obstacle

    def variance(self, some: Evidence, following: Floats) -> Floats:
        if not self.is_valid:
            return np.full(len(some.rows), np.nan)
        runs = some.contributions()
        if self.responses.cluster is not None:
            by_cluster = np.zeros((self.totals.shape[0], len(some.rows)))
            for people, contributions in runs:
                np.add.at(by_cluster, self.responses.cluster_places[people], contributions)
            involved = np.flatnonzero(by_cluster.any(axis=1))
            runs = iter([(involved, by_cluster[involved])])
        covariance = self.covariance[np.ix_(some.columns, some.columns)]
        variance = column_dots(some.shared, covariance @ some.shared)
        for units, shares in runs:
            variance += column_dots(shares, shares - 2 * (self.totals[units] @ following))
        return variance


def _candidates(fit: Estimates) -> list[Parameter]:
    """The table's fixed and tied rows, and a row at zero for each that could be added."""
    layout, unasked = fit.problem.layout, fit.problem.codebook.unasked
    terms = set(fit.problem.codebook.predictors.terms)
    uses = Counter(place for row in layout.table for place, _ in row.slopes)
    families = dict(zip(layout.items.names, layout.items.families, strict=True))
    without_residual = {name for name, f in families.items() if not f.has_normal_residual}
    rows = [
        row
        for row in layout.table
        if (row.free < 0 or uses[row.free] > 1)
        and row.lhs not in terms
        and not (row.op == "~~" and row.lhs == row.rhs and row.lhs in without_residual)
    ]
    present = {row.key for row in layout.table}
    present |= {(rhs, op, lhs) for lhs, op, rhs in present if op == "~~"}
    present |= {(rhs, "~", lhs) for lhs, op, rhs in present if op == "=~"}
    present |= {(rhs, "=~", lhs) for lhs, op, rhs in present if op == "~"}
    absent = [key for key in dict.fromkeys(_possible(fit, without_residual)) if key not in present]
    rows += [Parameter(*key, g, value=0.0) for g in range(layout.n_groups) for key in absent]
    return [r for r in rows if r.lhs not in unasked[r.group] and r.rhs not in unasked[r.group]]


def _possible(fit: Estimates, without_residual: set[str]) -> Iterator[Key]:
    """lavaan's loadings, covariances and regressions, and covariates' direct effects on items."""
    table, items, factors = fit.problem.layout.table, fit.model.items, fit.model.factors
    loading = {row.rhs for row in table if row.op == "=~"}
    indicators, terms = (
        [item for item in items if item in loading],
        fit.problem.codebook.predictors.terms,
    )
    yield from product(factors, ["=~"], indicators)
    yield from ((a, "~~", b) for names in (items, factors) for a, b in combinations(names, 2))
    in_paths = dict.fromkeys(name for row in table if row.op == "~" for name in (row.lhs, row.rhs))
    for outcome, predictor in product(in_paths, repeat=2):
        if outcome != predictor and outcome not in terms and predictor not in without_residual:
            yield outcome, "~", predictor
    yield from product(indicators, ["~"], terms)
