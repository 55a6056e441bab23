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
    """The `integral` of a few people's answers, and each one's `gradient` in their own form.

    With one dimension, a `placement` gives each person a centre and a scale for the grid's nodes.
    Few nodes will do if they follow the posterior.
    """

    def __init__(
        self, integrator: Integrator, form: Form, grid: Grid, values: Floats, derivatives: bool,
        placement: tuple[Floats, Floats] | None = None,
    ) -> None:  # fmt: skip
        self.integrator, self.form, self.grid = integrator, form, grid
        items, n = integrator.items, len(values)
        rows, self._amounts = Design.of(items, values)
        self._column_item = items.row_item[rows[0]]
        outer_cuts = np.tile((-FAR, FAR), (n, 1))
        pools = np.hstack([form.cuts.reshape(n, -1), form.extras.reshape(n, -1), outer_cuts])
        self._read = items.row_parameters.T[:, rows] + pools.shape[1] * np.arange(n)[:, None]
        self.nodes = grid.nodes if placement is None else _placed(grid, *placement)
        predictor = form.slopes[:, self._column_item] @ self.nodes
        self._cells = Cells(items, rows[..., None], predictor, pools.take(self._read)[..., None])
        logp = (self._cells.with_derivatives() if derivatives else self._cells).logp
        amounts = self._amounts
        if placement is not None:  # one more row turns the nodes' weights into the prior's
            ratio = 0.5 * (grid.nodes**2 - self.nodes**2) + np.log(placement[1])[:, None, None]
            logp, amounts = np.hstack([logp, ratio]), np.hstack([amounts, np.ones((n, 1))])
        design = Design(np.arange(amounts.size, dtype=np.uint32).reshape(n, -1), amounts)
        self.integral = integrator.integrate(design, logp.reshape(amounts.size, -1), form, grid)
        if not np.isfinite(logp.sum()):  # as when someone's thresholds are out of order
            self.integral.loglik.fill(-np.inf)

    @property
    def gradient(self) -> Form:
        """Each person's gradient, as a form with people on the first axis of every part."""
        form, integral, n = self.form, self.integral, len(self._amounts)
        shares = integral.shares[self.integrator.column_sites].swapaxes(0, 1)
        by_argument, amounts = self._cells.gradient, self._amounts
        by_column = (by_argument[0] * shares) @ self.nodes.mT * amounts[..., None]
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


def _placed(grid: Grid, centres: Floats, scales: Floats) -> Floats:
    return centres[:, None, None] + scales[:, None, None] * grid.nodes
