"""The likelihood of people whose covariates shift the items' linear predictors.

A shift that a change in the standard normal variables' mean would make needs no table of its own:
it *tilts* their prior by a straight line in each, which is one more row of the shared table. Only
items that are shifted beyond that, as by a direct effect, get rows for each person.
"""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.likelihood.cells import Cells
from lvmodels.likelihood.form import Form
from lvmodels.likelihood.grid import RADIUS, Grid
from lvmodels.likelihood.integrator import Integral, Integrator
from lvmodels.likelihood.mixture import Design
from lvmodels.likelihood.propagation import Propagation, SiteIntegral
from lvmodels.likelihood.shared import Block, SharedLikelihood, Work
from lvmodels.spec.matrices import Matrices

_FURTHEST_MEAN, _STEEPEST_TILT = 9.0, 40.0  # beyond these, every shifted item gets personal rows
_PERSONAL_CELLS = 2**15  # at once, so that they and their derivatives stay in the cache


class Shifts(NamedTuple):
    """People's predictors move by `covariates @ effects.T`, in the units of the form's cuts.

    `tilts` and `means` (variables x terms) make part of that, and leave the `rest` to some items.
    """

    covariates: Floats  # people x terms
    effects: Floats  # items x terms
    tilts: Floats
    means: Floats
    rest: Floats

    @classmethod
    def of(
        cls, integrator: Integrator, form: Form, covariates: Floats, effects: Floats, direct: Mask
    ) -> Shifts:
        """Tilt the prior as the items without `direct` effects ask, if the grid can follow."""
        slopes, cov = form.slopes, np.eye(form.slopes.shape[1])
        if isinstance(integrator, Propagation):
            slopes, cov = slopes * np.eye(integrator.n_sites)[integrator.sites], form.correlations
            direct = direct & ~integrator.is_split  # its own site takes any shift
        tilts = np.zeros((len(cov), effects.shape[1]))
        if np.isfinite(slopes.sum() + cov.sum() + effects.sum()) and not direct.all():
            tilts = np.linalg.lstsq(slopes[~direct] @ cov, effects[~direct], rcond=1e-9)[0]
        furthest, steepest = (np.abs(covariates @ by.T).max() for by in (cov @ tilts, tilts))
        if furthest > _FURTHEST_MEAN or steepest > _STEEPEST_TILT:
            tilts *= 0
        rest = effects - slopes @ cov @ tilts
        rest[np.abs(rest) @ np.abs(covariates).max(axis=0) < 1e-11] = 0.0
        return cls(covariates, effects, tilts, cov @ tilts, rest)

    def reach(self, n_dimensions: int) -> float:
        """How much wider than usual a grid must be, in steps of a quarter."""
        means = np.abs(self.covariates @ self.means.T)
        furthest = means.max() if n_dimensions == 1 else np.sqrt(np.vecdot(means, means).max())
        return 1 + float(np.ceil(4 * max(furthest - 0.75, 0) / RADIUS[n_dimensions])) / 4


class ShiftedLikelihood(SharedLikelihood):
    """The flat form is followed by the effects, both in `gradient` and in any `moves`."""

    _most_kept = 2**22

    def __init__(
        self,
        integrator: Integrator,
        form: Form,
        grid: Grid,
        design: Design,
        weights: Floats,
        shifts: Shifts,
    ) -> None:
        self.shifts, self.column_item = shifts, integrator.items.row_item[design.rows[0]]
        self.personal_items = shifts.rest.any(axis=1)
        self._personal = np.flatnonzero(self.personal_items[self.column_item])
        # What the shared table's gradient lacks, by person; `_block` fills these in.
        self._by_predictor = np.zeros(design.rows.shape)
        n_local = integrator.items.row_locals(len(grid.nodes)).shape[1]
        self._by_local = np.zeros((len(weights), len(self._personal), n_local))
        super().__init__(integrator, form, grid, design, weights)

    @cached_property
    def _runs(self) -> list[slice]:
        if not len(self._personal):
            return super()._runs
        size = max(_PERSONAL_CELLS // (len(self._personal) * self.table.shape[1]), 56)
        return [slice(start, start + size) for start in range(0, len(self.weights), size)]

    def _contributor(self, moves: Floats) -> Work[Floats]:
        of_shared_rows = super()._contributor(moves[:, : -self.shifts.effects.size])
        net = self.untilted_moves(moves)

        def of_block(people: slice, design: Design, integral: Integral) -> Floats:
            gradients, by_shift = of_shared_rows(people, design, integral), self._by_shift(people)
            for term, values in enumerate(self.shifts.covariates[people].T):
                gradients += (by_shift * values[:, None]) @ net[:, :, term].T
            for at, column in enumerate(self._personal):
                for local, by_local in zip(
                    self.locals.T, self._by_local[people, at].T, strict=True
                ):
                    gradients += by_local[:, None] * moves.T[local[design.rows[:, column]]]
            return gradients

        return of_block

    def untilted_moves(self, moves: Floats) -> Floats:
        """Parameters x items x terms: how the effects move beyond what the slopes carry along."""
        effects, slopes = self.shifts.effects, self.form.slopes
        d_effects = moves[:, -effects.size :].reshape(len(moves), *effects.shape)
        d_slopes = moves[:, : slopes.size].reshape(len(moves), *slopes.shape)
        return d_effects - np.einsum("fjd,jdt->fjt", d_slopes, self._means_by_item())

    def louis_correction(self, moves: Floats) -> Floats:
        """It holds only for parameters that move neither the tilt nor any personal rows."""
        return super().louis_correction(moves[:, : -self.shifts.effects.size])

    def _evaluate(self) -> None:
        super()._evaluate()
        by_effect = self._by_shift(slice(None)).T * self.weights @ self.shifts.covariates
        places = self.locals[self.design.rows[:, self._personal]]
        weighted = self._by_local * self.weights[:, None, None]
        self.gradient += np.bincount(places.ravel(), weighted.ravel(), len(self.gradient))
        # The table's slopes multiply the nodes, and the model's their distance from the mean.
        by_slope = np.matvec(self._means_by_item(), by_effect)
        self.gradient[: by_slope.size] -= by_slope.ravel()
        self.gradient = np.append(self.gradient, by_effect)

    def _by_column(self, people: Ints) -> list[Floats]:
        slopes, curvatures = super()._by_column(people)
        if len(personal := self._personal):
            rows = self.design.rows[people][:, personal]
            cells = self._personal_cells(rows, self.shifts.covariates[people])
            slopes[:, personal], curvatures[:, personal] = cells.slope, cells.curvature
        return [slopes, curvatures]

    def _by_shift(self, people: slice) -> Floats:
        """People x items: the gradient in each item's predictor."""
        if self.items.all_ordinal:
            return self._by_predictor[people]
        first_columns = np.flatnonzero(np.diff(self.column_item, prepend=-1))
        return np.add.reduceat(self._by_predictor[people], first_columns, axis=1)

    def _means_by_item(self) -> Floats:
        """Items x slopes x terms: how the variable that each slope multiplies is moved."""
        means = self.shifts.means
        if isinstance(self.integrator, Propagation):
            return means[self.integrator.sites, None]
        return np.broadcast_to(means, (len(self.items.names), *means.shape))

    def _block(self, people: slice) -> Block:
        """As for a shared table, with a design that leaves out the personal rows."""
        design, personal, nodes = self.design.part(people), self._personal, self.grid.nodes
        covariates, sites = self.shifts.covariates[people], self.integrator.column_sites
        tilts, rows, tables = (
            covariates @ self.shifts.tilts.T,
            design.rows,
            [self.table.logp, nodes],
        )
        n, (n_rows, n_nodes) = len(rows), self.table.shape
        if len(personal):
            cells = self._personal_cells(rows[:, personal], covariates)
            tables.append(cells.logp.reshape(-1, n_nodes))
            rows = rows.copy()
            rows[:, personal] = n_rows + len(nodes) + np.arange(len(tables[2])).reshape(n, -1)
        each = np.arange(tilts.shape[1], dtype=np.uint32)  # variable: a site, or a dimension
        tilting = copy(self.integrator)
        tilting.column_sites = np.append(sites, each % tilting.n_sites)
        tilted = Design(
            np.hstack([rows, np.tile(n_rows + each % len(nodes), (n, 1))]),
            np.hstack([design.amounts, tilts]),
        )
        integral = tilting.integrate(tilted, np.vstack(tables), self.form, self.grid)
        integral.loglik -= np.vecdot(tilts, covariates @ self.shifts.means.T) / 2
        if isinstance(integral, SiteIntegral):
            before, after = integral.by_mean, integral.by_mean - tilts
            integral.by_cov += (_outer(after) - _outer(before)) / 2
            integral.by_mean = after
        by_predictor = self._by_predictor[people]
        for site, shares in enumerate(integral.shares):
            on_site, columns = self.integrator.sites[self.items.row_item] == site, sites == site
            places = (on_site.cumsum() - 1)[design.rows[:, columns]]
            expected = shares @ self.table.slope[on_site].T
            by_predictor[:, columns] = np.take_along_axis(expected, places, axis=1)
        amounts = design.amounts
        if len(personal):
            shares = integral.shares[sites[personal]].swapaxes(0, 1) * amounts[:, personal, None]
            by_node = cells.slope * shares
            self._by_local[people, :, : len(nodes)] = by_node @ nodes.T
            by_parameter = np.vecdot(cells.gradient[1:], shares)
            self._by_local[people, :, len(nodes) :] = np.moveaxis(by_parameter, 0, 2)
            amounts = amounts.copy()
            amounts[:, personal] = 0.0
        by_predictor *= amounts
        if len(personal):
            by_predictor[:, personal] = by_node.sum(axis=2)
        return people, Design(design.rows, amounts), integral

    def _personal_cells(self, rows: np.ndarray, covariates: Floats) -> Cells:
        items = self.column_item[self._personal]
        shifts = covariates @ self.shifts.rest[items].T
        predictor = self.form.slopes[items] @ self.grid.nodes + shifts[..., None]
        parameters = self.form.pool[self.items.row_parameters.T][:, rows, None]
        return Cells(self.items, rows[..., None], predictor, parameters).with_derivatives()


def with_effects(m: Matrices, effects: Floats) -> Matrices:
    """Effects as further thresholds, after one at 0, so that a form puts them in its units."""
    parts = m.thresholds, np.zeros((*effects.shape[:-1], 1)), effects
    return m._replace(thresholds=np.concatenate(parts, axis=-1))


def cuts_and_effects(cuts: Floats, n_terms: int) -> tuple[Floats, Floats]:
    """Take apart the cuts that matrices `with_effects` give, along any leading axis."""
    cuts, origin, effects = np.split(cuts, np.cumsum([cuts.shape[-1] - n_terms - 1, 1]), axis=-1)
    return np.ascontiguousarray(cuts), effects - origin


def _outer(vectors: Floats) -> Floats:
    return vectors[:, :, None] * vectors[:, None]
