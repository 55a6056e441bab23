"""What each person's answers say about x, the standardised factors: modes and means."""

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items, with_far
from lvmodels.estimation.quadrature import cell_table
from lvmodels.graphs import compiled
from lvmodels.graphs.structure import standard_form
from lvmodels.spec.matrices import Matrices

_TOLERANCE = 1e-5
_FLAT = 1e-9  # the precision that stands for no prior
_LONGEST_STEP = 1.5
_MOST_STEPS = 100
_PROPAGATIONS = 4
_POINTS, _POINT_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


def n_informed(m: Matrices) -> int:
    """How many dimensions the answers inform. Factors with items come before those without."""
    return 1 + int(np.flatnonzero(m.loadings.any(axis=0)).max(initial=0))


def ordinal_form(items: Items, m: Matrices, mean: Floats, root: Floats) -> tuple[Floats, Floats]:
    """The standard form for `Evidence`, which leaves out numeric items: their slopes are 0."""
    noisy = m._replace(residual_var=np.where(items.ordinal, m.residual_var, 1.0))
    slopes, cuts = standard_form(noisy, mean, root)
    return slopes * items.ordinal[:, None], cuts


class Evidence:
    """The ordinal answers, beside a normal term for the numeric ones. Covariances are of x.

    A normal term is a log-likelihood `pull @ x - x @ precision @ x / 2`.
    """

    def __init__(
        self,
        items: Items,
        slopes: Floats,
        cuts: Floats,
        values: Floats,
        numeric: tuple[Floats, Floats],
    ) -> None:
        self.items, self.slopes, self.cuts = items, slopes, cuts
        self.products = np.einsum("jr,js->jrs", slopes, slopes).reshape(len(slopes), -1)
        self.given = ~np.isnan(values) & items.ordinal
        rows = items.first_row + np.where(self.given, values, 0).astype(np.intp)
        self.lower, self.upper = (bound[rows] for bound in with_far(cuts)[items.row_cuts].T)
        self.precision, self.pull = numeric
        self.identity = np.eye(slopes.shape[1])

    def ordinal_loglik(self, x: Floats) -> Floats:
        """Each person's log-likelihood from their ordinal answers."""
        return self._logp(x @ self.slopes.T).sum(axis=1)

    def mode(self, method: str, start: Floats) -> tuple[Floats, Floats]:
        """The MAP, ML or WLE estimate. Where the likelihood has no maximum, ML is infinite."""
        x, cov = start.copy(), np.empty_like(self.precision)
        prior = self.identity * (1.0 if method == "map" else _FLAT)
        active, last_step = np.arange(len(x)), np.zeros_like(x)
        reach = np.full(len(x), _LONGEST_STEP)
        for _ in range(_MOST_STEPS):
            slope, curvature = self._derivatives(active, x[active] @ self.slopes.T)
            base = self.precision[active] + prior
            gradient = self.pull[active] - np.matvec(base, x[active]) + slope @ self.slopes
            if method == "wle":
                curvature, correction = self._warm(active, x[active], base)
                gradient += correction
            cov[active] = np.linalg.inv(base + self._summed(curvature))
            step = np.matvec(cov[active], gradient)
            length = np.abs(step).max(axis=1)
            turned_back = np.vecdot(step, last_step[active]) < 0
            reach[active[turned_back]] /= 2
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
        for _ in range(_PROPAGATIONS):
            predictor = x @ self.slopes.T
            variance = np.maximum(cov.reshape(len(x), -1) @ self.products.T, 1e-12)
            new_mean, new_variance = self._tilted(predictor, variance, pull, precision)
            informs = self.given & (variance > 1e-10)
            precision += informs * (1 / new_variance - 1 / variance)
            pull += informs * (new_mean / new_variance - predictor / variance)
            cov = np.linalg.inv(self.precision + self.identity + self._summed(precision))
            x = np.matvec(cov, self.pull + pull @ self.slopes)
        return x, cov

    def _tilted(
        self, mean: Floats, variance: Floats, pull: Floats, precision: Floats
    ) -> tuple[Floats, Floats]:
        """Each predictor's mean and variance, with its answer back in its normal term's place."""
        sd = np.sqrt(variance)
        points = mean + sd * _POINTS[:, None, None]
        excess = self._logp(points) - (pull - 0.5 * precision * points) * points
        shares = np.exp(excess - excess.max(axis=0)) * _POINT_WEIGHTS[:, None, None]
        total, first, second = np.tensordot(_POINTS ** np.arange(3)[:, None], shares, 1)
        return mean + sd * first / total, variance * (second / total - (first / total) ** 2)

    def _logp(self, predictor: Floats) -> Floats:
        past = predictor - self.lower, predictor - self.upper
        return compiled.category_logp_only[self.items.link](*past)[0] * self.given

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
