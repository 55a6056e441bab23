"""What each person's answers say about x, the standardised factors: modes and means."""

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items, with_far
from lvmodels.estimation.quadrature import cell_table
from lvmodels.graphs import compiled

_TOLERANCE = 1e-5
_FLAT = 1e-9  # the precision that stands for no prior
_POINTS, _POINT_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


class Evidence:
    """The ordinal answers, beside a normal term for the numeric ones. Covariances are of x."""

    def __init__(
        self,
        items: Items,
        slopes: Floats,
        cuts: Floats,
        values: Floats,
        numeric: tuple[Floats, Floats],
    ) -> None:
        self.items, self.cuts = items, cuts
        self.slopes = np.where(items.ordinal[:, None], slopes, 0.0)
        self.products = np.einsum("jr,js->jrs", self.slopes, self.slopes).reshape(len(slopes), -1)
        self.given = ~np.isnan(values) & items.ordinal
        rows = items.first_row + np.where(self.given, values, 0).astype(np.intp)
        self.lower, self.upper = (bound[rows] for bound in with_far(cuts)[items.row_cuts].T)
        self.precision, self.pull = numeric
        self.identity = np.eye(slopes.shape[1])

    def mode(self, method: str, start: Floats) -> tuple[Floats, Floats]:
        """The MAP, ML or WLE estimate. Where the likelihood has no maximum, ML is infinite."""
        x, cov = start.copy(), np.empty_like(self.precision)
        prior = self.identity * (1.0 if method == "map" else _FLAT)
        active, last_step, reach = np.arange(len(x)), np.zeros_like(x), np.full(len(x), 1.5)
        for _ in range(100):
            slope, curvature = self._derivatives(active, x[active] @ self.slopes.T)
            base = self.precision[active] + prior
            gradient = self.pull[active] - np.matvec(base, x[active]) + slope @ self.slopes
            if method == "wle":
                curvature, correction = self._warm(active, x[active], base)
                gradient += correction
            cov[active] = np.linalg.inv(base + self._summed(curvature))
            step = np.matvec(cov[active], gradient)
            length = np.abs(step).max(axis=1)
            reach[active] /= np.where(np.vecdot(step, last_step[active]) < 0, 2, 1)
            last_step[active] = step * (reach[active] / np.maximum(length, reach[active]))[:, None]
            x[active] += last_step[active]
            active = active[np.minimum(length, reach[active]) > _TOLERANCE]
            if not len(active):
                break
        return x, cov

    def mean(self, x: Floats, cov: Floats) -> tuple[Floats, Floats]:
        """The posterior mean by expectation propagation, where a grid would be too large.

        Each answer is replaced by the normal term that leaves the posterior mean and variance of
        its own linear predictor as they are, starting from the terms that match the mode,
        which is `x` with its `cov`.
        """
        predictor = x @ self.slopes.T
        slope, precision = self._derivatives(np.arange(len(x)), predictor)
        pull = slope + precision * predictor
        for _ in range(4):
            predictor = x @ self.slopes.T
            variance = np.maximum(cov.reshape(len(x), -1) @ self.products.T, 1e-12)
            u = predictor + np.sqrt(variance) * _POINTS[:, None, None]
            logp = compiled.category_logp_only[self.items.link](u - self.lower, u - self.upper)[0]
            excess = logp * self.given - (pull - 0.5 * precision * u) * u
            shares = np.exp(excess - excess.max(axis=0)) * _POINT_WEIGHTS[:, None, None]
            total, first, second = np.tensordot(_POINTS ** np.arange(3)[:, None], shares, 1)
            new_mean = predictor + np.sqrt(variance) * first / total
            new_variance = variance * (second / total - (first / total) ** 2)
            informs = self.given & (variance > 1e-10)
            precision += informs * (1 / new_variance - 1 / variance)
            pull += informs * (new_mean / new_variance - predictor / variance)
            cov = np.linalg.inv(self.precision + self.identity + self._summed(precision))
            x = np.matvec(cov, self.pull + pull @ self.slopes)
        return x, cov

    def _derivatives(self, people: Ints, predictor: Floats) -> tuple[Floats, Floats]:
        past = predictor - self.lower[people], predictor - self.upper[people]
        slope, curvature = in_predictor(compiled.category_logp[self.items.link](*past))
        return slope * self.given[people], -curvature * self.given[people]

    def _summed(self, by_item: Floats) -> Floats:
        return (by_item @ self.products).reshape(-1, *self.identity.shape)

    def _warm(self, people: Ints, x: Floats, base: Floats) -> tuple[Floats, Floats]:
        """Items' expected information, and Warm's correction J / 2I to the gradient."""
        table = cell_table(self.items, self.slopes, self.cuts, np.ascontiguousarray(x.T))
        information, skew = (
            part.T * self.given[people] for part in information_and_skew(self.items, table)
        )
        cov = np.linalg.inv(base + self._summed(information))
        return information, 0.5 * (skew * (cov.reshape(len(x), -1) @ self.products.T)) @ self.slopes


def in_predictor(table: Floats) -> tuple[Floats, Floats]:
    """A cell's first and second derivative in the linear predictor, which moves both arguments."""
    return table[1] + table[2], table[3] + 2 * table[4] + table[5]


def information_and_skew(items: Items, table: Floats) -> tuple[Floats, Floats]:
    """Items x nodes: the sums over categories of P'^2 / P and P' P'' / P; 1 and 0 if numeric."""
    slope, curvature = in_predictor(table)
    chance = np.exp(np.where(items.ordinal[items.row_item, None], table[0], -np.inf))
    information = np.add.reduceat(chance * slope**2, items.first_row)
    skew = np.add.reduceat(chance * slope * (curvature + slope**2), items.first_row)
    return information + ~items.ordinal[:, None], skew
