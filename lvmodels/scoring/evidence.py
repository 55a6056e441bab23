"""What each person's answers say about x, the standardised factors: the modes."""

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items
from lvmodels.graphs.structure import standard_form
from lvmodels.likelihood.cells import Cells, information_and_skew
from lvmodels.likelihood.form import Form
from lvmodels.spec.matrices import Matrices

_TOLERANCE = 1e-5
_FLAT = 1e-9  # the precision that stands for no prior
_LONGEST_STEP = 1.5
_MOST_STEPS = 100


def ordinal_form(items: Items, m: Matrices, mean: Floats, root: Floats) -> Form:
    """The standard form for `Evidence`, which leaves out numeric items: their slopes are 0."""
    noisy = m._replace(residual_var=np.where(items.ordinal, m.residual_var, 1.0))
    slopes, cuts = standard_form(noisy, mean, root)
    return Form(slopes * items.ordinal[:, None], cuts, m.extras)


class Evidence:
    """The ordinal answers, beside a normal term for the numeric ones. Covariances are of x.

    A normal term is a log-likelihood `pull @ x - x @ precision @ x / 2`.
    """

    def __init__(
        self,
        items: Items,
        form: Form,
        values: Floats,
        numeric: tuple[Floats, Floats],
    ) -> None:
        self.items, self.form, self.values, slopes = items, form, values, form.slopes
        self.slopes = slopes
        self.products = np.einsum("jr,js->jrs", slopes, slopes).reshape(len(slopes), -1)
        self.given = ~np.isnan(values) & items.ordinal
        self.precision, self.pull = numeric
        self.identity = np.eye(slopes.shape[1])

    def ordinal_loglik(self, x: Floats) -> Floats:
        """Each person's log-likelihood from their ordinal answers."""
        cells = Cells.of_answers(self.items, self.values, x @ self.slopes.T, self.form.pool)
        return cells.logp.sum(axis=1, where=self.given)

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

    def _derivatives(self, people: Ints, predictor: Floats) -> tuple[Floats, Floats]:
        cells = Cells.of_answers(self.items, self.values[people], predictor, self.form.pool)
        return cells.slope * self.given[people], -cells.curvature * self.given[people]

    def _summed(self, by_item: Floats) -> Floats:
        return (by_item @ self.products).reshape(-1, *self.identity.shape)

    def _warm(self, people: Ints, x: Floats, base: Floats) -> tuple[Floats, Floats]:
        """Items' expected information, and Warm's correction J / 2I to the gradient."""
        table = self.form.table(self.items, x.T)
        information, skew = (part.T * self.given[people] for part in information_and_skew(table))
        cov = np.linalg.inv(base + self._summed(information))
        return information, 0.5 * (skew * (cov.reshape(len(x), -1) @ self.products.T)) @ self.slopes
