"""Putting the leaves' factors on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forest.alignment import agreeing, align
from forest.indicators import Estimates
from forest.records import Leaf
from forest.settings import Settings
from lvmodels.arrays import Floats
from lvmodels.errors import ModelError
from lvmodels.fit import Fit
from lvmodels.graphs.structure import implied_moments
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices

_SUPPORTING = 0.8  # the share of leaves that must agree on an indicator for a link to rest on it


@dataclass(frozen=True)
class Link:
    """Leaf i's factors are (eta - shifts[i]) / scales[i] on the forest's scale.

    `table` has a row per factor and indicator: `method`, `agreement` and `supports`.
    """

    shifts: Floats
    scales: Floats
    table: pd.DataFrame

    def describe(self) -> list[str]:
        """By factor, what the link rests on and whether that is enough."""
        lines = []
        for (factor, method), rows in self.table.groupby(["factor", "method"], sort=False):
            names = ", ".join(rows.loc[rows["supports"], "indicator"]) or "no item"
            line = f"{factor}: {method}, resting on {names}."
            if not self.is_trusted(str(factor)):
                line += " Too few items agree between subgroups to trust comparisons across them."
            lines.append(line)
        return lines

    def is_trusted(self, factor: str) -> bool:
        """A robust link needs most indicators to agree, and chosen anchors must all agree."""
        rows = self.table[self.table["factor"] == factor]
        if (rows["method"] == "aligned").all():
            return bool(rows["supports"].mean() > 0.5)
        anchors = rows.loc[rows["supports"], "agreement"]
        return len(anchors) < 2 or bool((anchors >= _SUPPORTING).all())


def link(settings: Settings, root: Fit, leaves: Sequence[Leaf], sizes: Floats) -> Link:
    """Link every leaf that has estimates; `sizes` are the leaves' numbers of people."""
    layout = root.problem.layout
    fitted = np.flatnonzero([leaf.fit.theta is not None for leaf in leaves])
    found = Estimates(root, [leaves[i] for i in fitted], sizes[fitted]) if len(fitted) else None
    weights = np.array([len(leaves[i].trees) for i in fitted], float)
    shape = 1 + len(leaves), len(layout.factors)  # the root comes first, and never moves
    shifts, scales, places, rows = np.zeros(shape), np.ones(shape), np.r_[0, 1 + fitted], []
    if found and settings.scale == "marker":
        scales[places[1:]] = [marker_unit(layout, m) for m in found.each[1:]]
    for f, factor in enumerate(layout.factors):
        names = _pure_indicators(layout, f)
        method, steering = _method(settings, layout, f, names)
        agreement = np.ones(len(names))
        if found:
            own, reference = found.summaries(f, names, shifts[places], scales[places])
            means, sds = found.means[:, f], found.sds[:, f]
            shift, scale = -means[1:] / sds[1:], scales[places[1:], f] / sds[1:]
            if method in ("aligned", "anchored"):
                shift, scale = align(own, reference, weights, steering, method == "aligned")
                moves = _spread_as_root(shift, scale, means, sds, weights * sizes[fitted])
                shifts[places[1:], f], scales[places[1:], f] = moves
            agreement = agreeing(own, shift, scale, weights)
        supports = agreement >= _SUPPORTING if method == "aligned" else steering
        rows += [(factor, *row, method) for row in zip(names, agreement, supports, strict=True)]
    columns = ["factor", "indicator", "agreement", "supports", "method"]
    return Link(shifts[1:], scales[1:], pd.DataFrame(rows, columns=columns))


def marker_unit(layout: Layout, m: Matrices) -> Floats:
    """By factor, the SD of an ordinal marker's latent response: lavaan's delta unit."""
    variances, units = implied_moments(m)[1].diagonal(), np.ones(len(layout.factors))
    for (g, f), row in layout.unit_anchors.items():
        j = layout.position[row.rhs]
        if g == 0 and row.rhs in layout.items.names and layout.items.ordinal[j]:
            units[f] = np.sqrt(
                variances[j] + m.residual_var[j] * (layout.items.link_sd[j] ** 2 - 1)
            )
    return units


def marker_delta_scores(fit: Fit, data: pd.DataFrame | None = None) -> pd.DataFrame:
    """One model's scores as in the first paper: posterior modes on the marker's delta scale."""
    units = marker_unit(fit.problem.layout, fit.calibration.groups[0])
    return fit.scores(data, "map", "group") / np.repeat(units, 2)


def check_anchors(settings: Settings, layout: Layout) -> None:
    """Refuse anchors that could not link a factor, before any tree is grown."""
    for f, factor in enumerate(layout.factors[: layout.n_first_order]):
        if settings.anchors and not set(settings.anchors) & set(layout.indicators[f]):
            raise ModelError(f"anchors has no item of the factor {factor!r}; name one for each.")


def _method(settings: Settings, layout: Layout, f: int, names: list[str]) -> tuple[str, np.ndarray]:
    """How a factor is linked, and which of its indicators steer."""
    unit, origin = layout.unit_anchors.get((0, f)), layout.origin_anchors.get((0, f))
    if settings.scale == "marker":
        return "marker", np.isin(names, [unit.rhs if unit else ""])
    if (chosen := np.isin(names, settings.anchors)).any():
        return "anchored", chosen
    if origin and unit and layout.is_location(origin):
        return "the model's own anchor", np.isin(names, [origin.lhs, unit.rhs])
    return "aligned", np.ones(len(names), bool)


def _pure_indicators(layout: Layout, f: int) -> list[str]:
    """A factor's indicators that load on no other; failing that, all."""
    every = layout.indicators
    return [name for name in every[f] if sum(name in names for names in every) == 1] or every[f]


def _spread_as_root(
    shift: Floats, scale: Floats, means: Floats, sds: Floats, people: Floats
) -> tuple[Floats, Floats]:
    """The leaves' own shifts and scales, given an alignment of their standardised factors.

    Together the leaves then have the mean and SD of the root, which is first in `means` and `sds`.
    """
    aligned_means = -shift / scale
    deviations = aligned_means - np.average(aligned_means, weights=people)
    stretch = sds[0] / np.sqrt(np.average(scale**-2 + deviations**2, weights=people))
    scales = sds[1:] * scale / stretch
    return means[1:] - (means[0] + deviations * stretch) * scales, scales
