"""What a model leaves unexplained between items, and the line of syntax most likely to mend it.

A candidate is one more factor, independent of the rest, on some items. Each is judged by least
squares on the items' correlations with all loadings free to move, so no model is refitted.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from lvmodels.arrays import Floats, Mask
from lvmodels.fit import Fit
from lvmodels.graphs.structure import factor_moments
from lvmodels.model import Model
from lvmodels.spec.tokens import quote

_PAIRS_TRIED = 3
_CLUSTERED = 0.4  # of the largest entry of the residuals' leading eigenvector
# A cause that is easy to name beats a somewhat better one that a search put together.
_FAVOUR = {"wording": 1.5, "pair": 1.25, "cluster": 1.0}


class Amendment(NamedTuple):
    """A line to add to the syntax, and the items that it ties together.

    `kind` is "wording" for a factor's reversed items, "cluster" for other sets, or "pair".
    """

    kind: str
    items: tuple[str, ...]
    line: str


def residual_pairs(fit: Fit) -> pd.DataFrame:
    """Pairs of items, largest `residual` correlation first; in the mean over any groups."""
    residuals, names = _residuals(fit), np.array(fit.problem.layout.items.names)
    first, second = np.triu_indices(len(names), 1)
    columns = {"first": names[first], "second": names[second], "residual": residuals[first, second]}
    table = pd.DataFrame(columns).dropna()
    return table.sort_values("residual", key=np.abs, ascending=False, ignore_index=True)


def best_amendment(fit: Fit) -> Amendment | None:
    """None if no candidate leaves the model a degree of freedom."""
    correlations = _Correlations(fit)
    df, best, most = fit.measures["df"] / len(fit.group_sizes), None, 0.0
    for kind, chosen in correlations.candidates():
        n_added = 1 if kind == "pair" else len(chosen)
        if n_added >= df:
            continue
        loadings, share = correlations.with_factor_on(chosen)
        # As in the RMSEA, what is left counts per degree of freedom.
        merit = (1 - (1 - share) * df / (df - n_added)) * _FAVOUR[kind]
        if merit > most:
            order = np.argsort(-np.abs(loadings)) if kind != "pair" else np.arange(2)
            items = tuple(fit.problem.layout.items.names[chosen[i]] for i in order)
            line = _line(fit, kind, items, is_opposed=loadings[0] * loadings[1] < 0)
            best, most = Amendment(kind, items, line), merit
    return best


def _residuals(fit: Fit) -> Floats:
    n_items = fit.residuals.shape[1]
    by_group = np.ma.masked_invalid(fit.residuals.to_numpy().reshape(-1, n_items, n_items))
    return np.ma.filled(np.ma.average(by_group, 0, fit.group_sizes[fit.group_sizes > 0]), np.nan)


class _Correlations:
    """The part of the items' correlations that the factors are to explain."""

    def __init__(self, fit: Fit) -> None:
        m, items = fit.calibration.groups[0], fit.problem.layout.items
        cov = factor_moments(m)[1]
        sds = np.sqrt(np.abs(cov.diagonal()).clip(1e-12))
        item_sds = np.sqrt(np.abs(m.total_variances(items.link_sd)[: len(items.names)]))
        self.loadings = m.loadings * sds / item_sds[:, None]
        self.between_factors = cov / np.outer(sds, sds)
        residuals = _residuals(fit)
        is_open: Mask = np.isfinite(residuals) & (m.residual_cov == 0)
        self.residuals = np.where(is_open, residuals, 0.0)
        self.pairs = np.nonzero(np.triu(is_open, 1))
        self.target = (self._implied(self.loadings) + self.residuals)[self.pairs]

    def candidates(self) -> Iterator[tuple[str, list[int]]]:
        """The kinds and items of the factors worth trying."""
        for column in self.loadings.T:
            is_reversed = min(column < 0, column > 0, key=np.sum)
            if is_reversed.sum() >= 3:
                yield "wording", np.flatnonzero(is_reversed).tolist()
        leading = np.linalg.eigh(self.residuals).eigenvectors[:, -1]
        for side in (leading, -leading):
            if 3 <= (is_in := side > _CLUSTERED * np.abs(leading).max()).sum() <= len(side) - 2:
                yield "cluster", np.flatnonzero(is_in).tolist()
        # Items that share something correlate beyond the model in the direction of their keying.
        excess = self.residuals[self.pairs] * np.sign(self.target)
        for at in np.argsort(-excess)[:_PAIRS_TRIED]:
            yield "pair", [self.pairs[0][at], self.pairs[1][at]]

    def with_factor_on(self, chosen: list[int]) -> tuple[Floats, float]:
        """Its loadings, and the share of the squared residuals that it removes."""
        is_free = self.loadings != 0

        def misfit(values: Floats) -> Floats:
            loadings, added = self.loadings.copy(), np.zeros(len(is_free))
            added[chosen], loadings[is_free] = np.split(values, [len(chosen)])
            return (self._implied(loadings) + np.outer(added, added))[self.pairs] - self.target

        leading = np.linalg.eigh(self.residuals[np.ix_(chosen, chosen)]).eigenvectors[:, -1]
        start = np.append(0.3 * np.sign(leading), self.loadings[is_free].clip(-0.99, 0.99))
        best = scipy.optimize.least_squares(misfit, start, bounds=(-1, 1), ftol=1e-4, max_nfev=50)
        before = max(np.sum(self.residuals[self.pairs] ** 2), 1e-300)
        return best.x[: len(chosen)], float(1 - 2 * best.cost / before)

    def _implied(self, loadings: Floats) -> Floats:
        return loadings @ self.between_factors @ loadings.T


def _line(fit: Fit, kind: str, items: Sequence[str], is_opposed: bool) -> str:
    model, names = fit.model, [quote(item) for item in items]
    if kind == "pair" and (fit.estimator != "ml" or not set(items) & set(model.ordinal_items)):
        return " ~~ ".join(names)
    factor = _new_name("wording" if kind == "wording" else "shared", model)
    independent = f"{factor} ~~ " + " + ".join(f"0*{quote(name)}" for name in model.factors)
    if kind != "pair":
        return f"{factor} =~ {' + '.join(names)}; {independent}"
    # A logit item has no residual to covary, so a factor with one free variance stands in.
    loadings = f"1*{names[0]} + {-1 if is_opposed else 1}*{names[1]}"
    return f"{factor} =~ {loadings}; {independent}" + f" + NA*{factor}" * model.std_lv


def _new_name(stem: str, model: Model) -> str:
    names = (f"{stem}{n if n > 1 else ''}" for n in count(1))
    return next(name for name in names if name not in (*model.items, *model.factors))
