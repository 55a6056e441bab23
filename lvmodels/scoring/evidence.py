"""What each person's answers say about x, the standardised factors: the modes."""

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items
from lvmodels.graphs.structure import standard_form
from lvmodels.likelihood.cells import Cells, answer_rows, information_and_skew
from lvmodels.likelihood.form import Form
from lvmodels.scoring.shared_errors import SharedErrors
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

    A normal term is a log-likelihood `pull @ x - x @ precision @ x / 2`. Items that are not
    independent given x are left to `shared`.
    """

    def __init__(
        self,
        items: Items,
        form: Form,
        values: Floats,
        numeric: tuple[Floats, Floats],
        shared: SharedErrors | None = None,
    ) -> None:
        self.items, self.form, self.values, slopes = items, form, values, form.slopes
        self.slopes, self.shared = slopes, shared
        self.products = np.einsum("jr,js->jrs", slopes, slopes).reshape(len(slopes), -1)
        self.given = ~np.isnan(values) & items.ordinal
        if shared:
            self.given &= ~shared.involved
        self._rows, self._pool = answer_rows(items, values), form.pool
        self.precision, self.pull = numeric
        self.identity = np.eye(slopes.shape[1])

    def ordinal_loglik(self, x: Floats) -> Floats:
        """Each person's log-likelihood from their independent ordinal answers."""
        return self._cells(slice(None), x).logp.sum(axis=1, where=self.given)

    def mode(self, method: str, start: Floats) -> tuple[Floats, Floats]:
        """The MAP, ML or WLE estimate. Where the likelihood has no maximum, ML is infinite."""
        return self.climb(method, np.arange(len(start)), start)

    def climb(self, method: str, people: Ints, start: Floats) -> tuple[Floats, Floats]:
        """The mode that is uphill from each of these people's starts, and its covariance."""
        x, cov = start.copy(), np.empty((len(people), *self.identity.shape))
        invert = np.linalg.inv if self.items.all_log_concave else _uphill_inverse
        active, last_step = np.arange(len(x)), np.zeros_like(x)
        reach = np.full(len(x), _LONGEST_STEP)
        for _ in range(_MOST_STEPS):
            gradient, information = self._derivatives(method, people[active], x[active])
            cov[active] = invert(information)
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

    def height(self, method: str, people: Ints, x: Floats) -> Floats:
        """What MAP or ML maximises, but for a constant."""
        height = self._cells(people, x).logp.sum(axis=1, where=self.given[people])
        if self.shared:
            height += self.shared.loglik(people, x)
        return height + self._normal_terms(method, people, x)

    def rough_height(self, method: str, people: Ints, x: Floats) -> Floats:
        """`height`, but without shared errors if each would take a quadrature."""
        if not self.shared or self.shared.is_normal.all():
            return self.height(method, people, x)
        answered = ~np.isnan(self.values[people]) & self.items.ordinal
        height = self._cells(people, x).logp.sum(axis=1, where=answered)
        return height + self._normal_terms(method, people, x)

    def _cells(self, people: Ints | slice, x: Floats) -> Cells:
        return Cells.at_rows(self.items, self._rows[people], x @ self.slopes.T, self._pool)

    def _base(self, method: str, people: Ints) -> Floats:
        """The precision that the prior and the numeric answers give."""
        return self.precision[people] + self.identity * (1.0 if method == "map" else _FLAT)

    def _normal_terms(self, method: str, people: Ints, x: Floats) -> Floats:
        return np.vecdot(x, self.pull[people] - 0.5 * np.matvec(self._base(method, people), x))

    def _derivatives(self, method: str, people: Ints, x: Floats) -> tuple[Floats, Floats]:
        """The gradient and the information: observed, or for WLE expected."""
        given, base = self.given[people], self._base(method, people)
        gradient, observed = self.pull[people] - np.matvec(base, x), base
        if self.shared:
            by_shared, information = self.shared.derivatives(people, x)
            gradient, observed = gradient + by_shared, base + information
        if method == "wle":
            table = self.form.table(self.items, x.T)
            slope = np.take_along_axis(table.slope.T, self._rows[people], axis=1)
            correction, expected = self._warm(people, table, base)
            return gradient + (slope * given) @ self.slopes + correction, expected
        cells = self._cells(people, x)
        gradient += (cells.slope * given) @ self.slopes
        return gradient, observed - self._summed(cells.curvature * given)

    def _summed(self, by_item: Floats) -> Floats:
        return (by_item @ self.products).reshape(-1, *self.identity.shape)

    def _warm(self, people: Ints, table: Cells, base: Floats) -> tuple[Floats, Floats]:
        """Warm's correction J / 2I to the gradient, and the expected information.

        Where errors are shared, each answer counts as a normal one of the same information.
        """
        by_item, skew = (part.T for part in information_and_skew(table))
        given, shared = self.given[people], self.shared
        information = base + self._summed(by_item * given)
        if shared:
            at, answered = shared.involved, shared.answered[people]
            together, net_slopes = shared.information(by_item[:, at] * answered)
            information += together
        cov = np.linalg.inv(information)
        correction = (skew * given * (cov.reshape(len(cov), -1) @ self.products.T)) @ self.slopes
        if shared:
            leverage = np.vecdot(net_slopes @ cov, net_slopes)
            correction += (skew[:, at] * answered * leverage) @ shared.slopes
        return 0.5 * correction, information


def _uphill_inverse(information: Floats) -> Floats:
    """The inverse with every curvature taken as downward, so that Newton's step goes up."""
    sizes, axes = np.linalg.eigh(information)
    return axes / np.maximum(np.abs(sizes), _FLAT)[:, None] @ axes.mT
