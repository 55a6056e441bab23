"""What a subgroup's parameter vector means: its items, its scale and its scores."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.fit import Fit
from lvmodels.graphs.structure import implied_moments
from lvmodels.partition.indicators import Comparison
from lvmodels.scoring.calibration import Calibration, score_frame
from lvmodels.scoring.priors import Normal, Prior
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.parameter import Parameter

if TYPE_CHECKING:
    import xarray as xr

__all__ = ["Measurement", "Normal", "Prior"]


class Factor(NamedTuple):
    """What a factor's scale can rest on."""

    name: str
    is_first_order: bool
    indicators: Sequence[str]
    #: Those that load on no other factor and are alike in all groups; all, if there are none.
    comparable: Sequence[str]
    #: The indicator, or else the factor itself, whose fixed parameter sets the unit.
    unit: str | None
    #: The item whose fixed threshold or intercept sets the origin, if one does.
    origin: str | None


@dataclass(frozen=True)
class Measurement:
    """The model fitted to everyone, as the frame in which subgroups' estimates are read.

    A subgroup is given by the `theta` and `answers` of `Subsample.estimates`. With `on_markers`,
    each factor's unit is that of `marker_units` rather than the fit's own.
    """

    root: Fit
    on_markers: bool = False

    @cached_property
    def factors(self) -> list[Factor]:
        """Every factor, first-order ones first."""
        return [self._factor(f) for f in range(len(self._layout.factors))]

    @property
    def items(self) -> Sequence[str]:
        """The items, in the order of the columns of `answers`."""
        return self._layout.items.names

    def compare(
        self, thetas: Sequence[Floats], answers: Sequence[Floats], sizes: Floats
    ) -> Comparison:
        """Subgroups' estimates side by side, after the root's, for finding their common scale."""
        return Comparison(self.root, thetas, np.array(answers), sizes)

    def marker_units(self, theta: Floats) -> Floats:
        """By factor, the SD of an ordinal marker's latent response: lavaan's delta unit."""
        layout = self._layout
        m = layout.all_matrices(theta)[0]
        variances, units = implied_moments(m)[1].diagonal(), np.ones(len(layout.factors))
        for (g, f), row in layout.unit_anchors.items():
            j = layout.position[row.rhs]
            if g == 0 and row.rhs in layout.items.names and layout.items.ordinal[j]:
                units[f] = np.sqrt(
                    variances[j] + m.residual_var[j] * (layout.items.link_sd[j] ** 2 - 1)
                )
        return units

    @cached_property
    def whole(self) -> Calibration:
        """The calibration of the fit to everyone."""
        whole = self.root.calibration
        if not self.on_markers:
            return whole
        unit, ordinal = self.marker_units(self.root.theta), self._layout.items.ordinal
        return replace(whole, groups=[m.rescaled(0 * unit, unit, ordinal) for m in whole.groups])

    def calibration(
        self, theta: Floats, answers: Floats, shift: Floats, scale: Floats
    ) -> Calibration:
        """A subgroup's, for the factors (eta - shift) / scale; the root's where none answered."""
        layout = self._layout
        linked = (
            m.rescaled(shift, scale, layout.items.ordinal) for m in layout.all_matrices(theta)
        )
        groups = list(map(_filled, linked, self.whole.groups, answers > 0, strict=True))
        return replace(self.whole, groups=groups, sizes=answers.max(axis=1))

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """The reference group's parameters that can vary, by name: their `subject` and `kind`.

        The kind is "loading", an item's "location", a factor's "mean", or "other".
        """
        rows = [row for row in self._layout.table if self._can_vary(row)]
        columns = {"subject": [row.subject for row in rows], "kind": list(map(self._kind, rows))}
        return pd.DataFrame(columns, [row.name for row in rows])

    def parameter_values(self, calibrations: Sequence[Calibration]) -> Floats:
        """Calibrations x `parameters`."""
        values = np.array([self._layout.read(calibration.groups) for calibration in calibrations])
        return values[:, [self._can_vary(row) for row in self._layout.table]]

    def encode(self, data: pd.DataFrame) -> tuple[Floats, Ints]:
        """People x items and each person's group, as `Calibration.score_values` takes them."""
        codebook = self.root.problem.codebook
        values = codebook.values(data)
        return values, codebook.groups(data, values)

    def design(self) -> tuple[Floats, Ints | None]:
        """The fitted rows' weights, and their clusters if they have any."""
        responses = self.root.problem.responses
        return responses.population_weights, responses.cluster

    def draw_traits(
        self, calibration: Calibration, group: int, values: Floats, rng: np.random.Generator
    ) -> Floats:
        """People x factors: one draw given each person's answers, under their group's prior."""
        from lvmodels.scoring.plausible import draw_latent

        matrices, prior = calibration.groups[group], calibration.distributions[group]
        return draw_latent(calibration.codebook.items, matrices, prior, values, rng)

    def score_table(self, scores: Floats, errors: Floats, index: pd.Index) -> pd.DataFrame:
        """People x factors, labelled as `Fit.scores` does."""
        return score_frame(self.root.model.factors, scores, errors, index)

    def plausible_values(
        self, draws: Floats, index: pd.Index, conditioned_on: Sequence[str]
    ) -> xr.DataArray:
        """Draws x people x factors, labelled for `pool_regression`."""
        from lvmodels.scoring.plausible import as_plausible_values

        return as_plausible_values(draws, index, self.root.model.factors, conditioned_on)

    @property
    def _layout(self) -> Layout:
        return self.root.problem.layout

    def _factor(self, f: int) -> Factor:
        layout, every = self._layout, self._layout.indicators
        alone = [name for name in every[f] if sum(name in names for names in every) == 1]
        comparable = [name for name in alone if name not in self._differing] or every[f]
        unit, origin = layout.unit_anchors.get((0, f)), layout.origin_anchors.get((0, f))
        return Factor(
            name=layout.factors[f],
            is_first_order=f < layout.n_first_order,
            indicators=every[f],
            comparable=comparable,
            unit=unit.rhs if unit else None,
            origin=origin.lhs if origin and layout.is_location(origin) else None,
        )

    @cached_property
    def _differing(self) -> set[str]:
        """The indicators whose loading or location is not the same in all groups."""
        layout = self._layout
        values: dict[tuple[str, str, str], set[float]] = defaultdict(set)
        for row, value in zip(layout.table, layout.read(self.root.calibration.groups), strict=True):
            if row.op == "=~" or layout.is_location(row):
                values[row.key].add(value)
        unequal = (key for key, distinct in values.items() if len(distinct) > 1)
        return {rhs if op == "=~" else lhs for lhs, op, rhs in unequal}

    def _can_vary(self, row: Parameter) -> bool:
        moves_with_scale = row.op in ("=~", "|") or row.lhs in self._layout.factors
        return row.group == 0 and (row.value is None or moves_with_scale)

    def _kind(self, row: Parameter) -> str:
        if row.op == "=~":
            return "loading"
        if self._layout.is_location(row):
            return "location"
        return "mean" if row.op == "~1" and row.lhs in self._layout.factors else "other"


def _filled(part: Matrices, whole: Matrices, seen: Mask) -> Matrices:
    """A group's matrices in a subgroup, with the root's for the items unanswered there."""
    if seen.all():
        return part
    if not seen.any():
        return whole
    alone = np.diag(whole.residual_var * ~seen)
    return part._replace(
        loadings=np.where(seen[:, None], part.loadings, whole.loadings),
        thresholds=np.where(seen[:, None], part.thresholds, whole.thresholds),
        extras=np.where(seen[:, None], part.extras, whole.extras),
        intercepts=np.where(seen, part.intercepts, whole.intercepts),
        residual_var=np.where(seen, part.residual_var, whole.residual_var),
        residual_cov=part.residual_cov * np.outer(seen, seen) + alone,
    )
