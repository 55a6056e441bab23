"""Modification indices: the score test of freeing each parameter that the model holds still."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy import special

from lvmodels.arrays import Floats, Ints
from lvmodels.data.responses import sum_by
from lvmodels.errors import FitError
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
        self.spread = _Spread(solution) if is_robust else None

    def of(self, some: Evidence) -> Floats:
        """Rows x the index, the expected change and a chi-square; NaN for an unidentified row."""
        following = self.bread @ some.shared
        left = some.alone - column_dots(some.shared, following)
        left_by_data = left
        if self.solution.penalty:
            left_by_data = some.alone - column_dots(some.shared, self.bread_of_data @ some.shared)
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

    def __init__(self, solution: Solution) -> None:
        self.totals, cluster = solution.point.contributions(), solution.estimator.responses.cluster
        self.cluster: Ints | None = None
        if cluster is not None:
            self.cluster = np.unique(cluster, return_inverse=True)[1]
            self.totals = sum_by(self.totals, self.cluster)
        self.products, self.is_valid = self.totals.T @ self.totals, not solution.estimator.obstacle

    def variance(self, some: Evidence, following: Floats) -> Floats:
        if not self.is_valid:
            return np.full(len(some.rows), np.nan)
        runs = some.contributions()
        if self.cluster is not None:
            by_cluster = np.zeros((len(self.totals), len(some.rows)))
            for people, contributions in runs:
                np.add.at(by_cluster, self.cluster[people], contributions)
            runs = iter([(np.arange(len(by_cluster)), by_cluster)])
        variance = column_dots(following, self.products @ following)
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
