"""Whether two items of a factor go together more, or less, than the factor explains."""

from itertools import combinations, groupby
from operator import attrgetter

import numpy as np
import pandas as pd
from scipy.special import stdtr

from lvmodels.arrays import Floats, Ints
from lvmodels.data.responses import Responses
from lvmodels.errors import ModelError
from lvmodels.estimation.solve import revisit
from lvmodels.inference.adjusting import adjusted
from lvmodels.inference.estimates import Estimates
from lvmodels.likelihood.cells import answer_rows
from lvmodels.linalg import generalised_inverse
from lvmodels.scoring.scales import Scale, scales


def local_dependence(fit: Estimates) -> pd.DataFrame:
    """See `Fit.local_dependence`."""
    fit.model.refuse_regressions("local_dependence")
    sample, factor = fit.problem.sample, attrgetter("factor")
    every = sorted(scales(fit.calibration), key=lambda scale: fit.model.factors.index(scale.factor))
    test, pairs, rows = _ScoreTest(fit), list[tuple[str, ...]](), []
    for _, in_groups in groupby(every, factor):
        parts = [_Part(scale, sample) for scale in in_groups]
        columns = np.unique(np.concatenate([part.scale.columns for part in parts]))
        if len(columns) > 1:
            pairs += combinations([sample.items.names[j] for j in columns], 2)
            rows.append(_pairs(parts, columns, sample, test))
    if not pairs:
        raise ModelError("Local dependence needs a factor with two or more ordinal items.")
    n, x2, q3, z = np.hstack(rows)
    pvalue = 2 * stdtr(test.df, -np.abs(z))
    table = {"n": n.astype(int), "x2": x2, "q3": q3, "z": z, "pvalue": pvalue}
    table["pvalue_adjusted"] = adjusted(pvalue, "holm")
    return pd.DataFrame(table, pd.MultiIndex.from_tuples(pairs, names=["item", "other"]))[n > 0]


class _Part:
    """A scale with its group's answers."""

    def __init__(self, scale: Scale, sample: Responses) -> None:
        self.scale, self.rows = scale, np.flatnonzero(sample.group == scale.group)
        self.values, self.weights = (
            sample.values[self.rows][:, scale.columns],
            sample.weights[self.rows],
        )
        self.given, self.answers = ~np.isnan(self.values), np.nan_to_num(self.values)
        self.posterior = scale.posterior(self.values)
        self.curves = np.array([np.arange(len(item)) @ item for item in scale.chances])
        self.expected = self.posterior @ self.curves.T

    def residual_products(self, a: int) -> Floats:
        """People x later items: the posterior mean of their residual times item a's."""
        later, y = slice(a + 1, None), self.answers
        products = self.posterior @ (self.curves[a] * self.curves[later]).T
        products += y[:, a, None] * (y[:, later] - self.expected[:, later])
        products -= self.expected[:, a, None] * y[:, later]
        return products * (self.given[:, a, None] & self.given[:, later])

    def residuals(self) -> Floats:
        """Each answer less that expected at the person's EAP score."""
        scale = self.scale
        curves = scale.expectation(scale.items.row_level[:, None].astype(float)).T
        below, share = scale.fine_places(self.posterior)
        return self.values - curves[below] - share[:, None] * np.diff(curves, axis=0)[below]

    def pearson(self) -> Floats:
        """Items x items: Chen and Thissen's (1997) X2 between each table and the model's."""
        items, chances = self.scale.items, np.exp(self.scale.logp)
        chosen = np.zeros((len(self.rows), len(chances)))
        roots = self.given * np.sqrt(self.weights)[:, None]
        np.put_along_axis(chosen, answer_rows(items, self.values), roots, axis=1)
        n = (roots.T @ roots)[np.ix_(items.row_item, items.row_item)]
        expected = n * (chances * self.scale.prior @ chances.T)
        cells = (chosen.T @ chosen - expected) ** 2 / np.maximum(expected, 1e-300)
        return np.add.reduceat(np.add.reduceat(cells, items.first_row), items.first_row, axis=1)


class _ScoreTest:
    """Neyman's test of further parameters, net of the likelihood's own gradient.

    That makes it hold at least squares estimates too.
    """

    def __init__(self, fit: Estimates) -> None:
        self.sample, solution = fit.problem.sample, fit.solution
        if fit.estimator.startswith("wls"):
            solution = revisit(fit.problem.layout, self.sample, "ml", None, fit.theta)
        self.roots = np.sqrt(self.sample.weights)[:, None]
        self.known = solution.point.contribution_blocks().scaled(1 / self.roots[:, 0])
        self.precision, self.rank = generalised_inverse(self.known.gram().dense())
        self.df = len(self.sample.cluster_totals(self.roots)) - 1

    def z(self, gradients: Floats) -> Floats:
        """The statistic of each column of people's gradients; NaN if the model has absorbed it."""
        n, rank, weighted = len(gradients), self.rank, gradients * self.roots
        net = (weighted - self.known @ (self.precision @ self.known.pulled(weighted))) * self.roots
        totals = self.sample.cluster_totals(net)
        variance = np.vecdot(totals.T, totals.T) * n / max(n - rank, 1)
        is_open = (variance > 1e-6 * np.vecdot(weighted.T, weighted.T)) & (n > rank + 1)
        return net.sum(axis=0) / np.sqrt(np.where(is_open, variance, np.nan))


def _pairs(parts: list[_Part], columns: Ints, sample: Responses, test: _ScoreTest) -> Floats:
    """The people, X2, Q3 and z of each pair of a factor's items, over all groups."""
    p, z = len(columns), []
    places = [np.searchsorted(columns, part.scale.columns) for part in parts]
    x2, residuals = np.zeros((p, p)), np.full((len(sample), p), np.nan)
    for part, at in zip(parts, places, strict=True):
        x2[np.ix_(at, at)] += part.pearson()
        residuals[np.ix_(part.rows, at)] = part.residuals()
    for a in range(p - 1):
        products = np.zeros((len(sample), p - a - 1))
        for part, at in zip(parts, places, strict=True):
            for j in np.flatnonzero(at == a).tolist():
                products[np.ix_(part.rows, at[j + 1 :] - a - 1)] = part.residual_products(j)
        z.append(test.z(products))
    given, upper = 1.0 * ~np.isnan(residuals), np.triu_indices(p, 1)
    q3 = pd.DataFrame(residuals, copy=False).corr().to_numpy()
    return np.array([(given.T @ given)[upper], x2[upper], q3[upper], np.concatenate(z)])
