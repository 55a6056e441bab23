"""The likelihood of people who each have parameters of their own.

A person gets a table row for each answer that they gave, and then goes through the same integrator
as people who share a table. Their form has people on a first axis, but for the sites' correlations.
"""

from collections.abc import Iterator

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.items import FAR
from lvmodels.likelihood.cells import Cells
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.grid import Grid
from lvmodels.likelihood.integrator import Integrator
from lvmodels.likelihood.mixture import Design
from lvmodels.likelihood.propagation import SiteIntegral

_CELLS_AT_ONCE = 2**14  # so that a table and its derivatives stay in the processor's cache


def runs(integrator: Integrator, grid: Grid, n_people: int) -> Iterator[slice]:
    """Runs of people that are quickest to evaluate together."""
    size = max(_CELLS_AT_ONCE // (len(integrator.column_sites) * grid.nodes.shape[1]), 56)
    return (slice(start, start + size) for start in range(0, n_people, size))


class PersonalLikelihood:
    """The `integral` of a few people's answers, and each one's `gradient` in their own form."""

    def __init__(
        self, integrator: Integrator, form: Form, grid: Grid, values: Floats, derivatives: bool
    ) -> None:
        self.integrator, self.form, self.grid = integrator, form, grid
        items, n = integrator.items, len(values)
        rows, self._amounts = Design.of(items, values)
        self._column_item = items.row_item[rows[0]]
        outer_cuts = np.tile((-FAR, FAR), (n, 1))
        pools = np.hstack([form.cuts.reshape(n, -1), form.extras.reshape(n, -1), outer_cuts])
        self._read = items.row_parameters.T[:, rows] + pools.shape[1] * np.arange(n)[:, None]
        predictor = form.slopes[:, self._column_item] @ grid.nodes
        self._cells = Cells(items, rows[..., None], predictor, pools.take(self._read)[..., None])
        logp = (self._cells.with_derivatives() if derivatives else self._cells).logp
        design = Design(np.arange(rows.size, dtype=np.uint32).reshape(n, -1), self._amounts)
        self.integral = integrator.integrate(design, logp.reshape(rows.size, -1), form, grid)
        if not np.isfinite(logp.sum()):  # as when someone's thresholds are out of order
            self.integral.loglik.fill(-np.inf)

    @property
    def gradient(self) -> Form:
        """Each person's gradient, as a form with people on the first axis of every part."""
        form, integral, n = self.form, self.integral, len(self._amounts)
        shares = integral.shares[self.integrator.column_sites].swapaxes(0, 1)
        by_argument, amounts = self._cells.gradient, self._amounts
        by_column = (by_argument[0] * shares) @ self.grid.nodes.T * amounts[..., None]
        first_columns = np.flatnonzero(np.diff(self._column_item, prepend=-1))
        by_slope = np.add.reduceat(by_column, first_columns, axis=1)
        by_read = np.vecdot(by_argument[1:], shares) * amounts
        n_cuts, n_extras = form.cuts[0].size, form.extras[0].size
        by_pool = np.bincount(self._read.ravel(), by_read.ravel(), n * (n_cuts + n_extras + 2))
        by_cut, by_extra, _ = np.hsplit(by_pool.reshape(n, -1), [n_cuts, n_cuts + n_extras])
        return Form(
            by_slope,
            by_cut.reshape(form.cuts.shape),
            by_extra.reshape(form.extras.shape),
            integral.by_cov if isinstance(integral, SiteIntegral) else np.zeros((n, 1, 1)),
        )
