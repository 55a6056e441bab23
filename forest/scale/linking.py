"""Putting the leaves' factors on one scale."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from forest.records import Leaf, LeafFit
from forest.scale.alignment import agreement_pvalues, align
from forest.scale.indicators import Estimates
from forest.settings import Settings
from lvmodels.arrays import Floats, Mask
from lvmodels.errors import ModelError, require_choice
from lvmodels.fit import Fit
from lvmodels.graphs.structure import implied_moments
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices

_AGREEING = 0.01  # the p-value below which an indicator counts as differing between leaves
_BY_AGREEMENT = ("aligned", "anchored")  # the other methods take the scale that the model sets


@dataclass(frozen=True)
class Link:
    """Leaf i's factors are (eta - shifts[i]) / scales[i] on the forest's scale.

    `table` has a row per factor and indicator: `method`, `pvalue` and `supports`.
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
        require_choice("factor", factor, self.table["factor"].unique())
        rows = self.table[self.table["factor"] == factor]
        if (rows["method"] == "aligned").all():
            return bool(rows["supports"].mean() > 0.5)
        anchors = rows.loc[rows["supports"], "pvalue"]
        return len(anchors) < 2 or bool((anchors >= _AGREEING).all())


def link(settings: Settings, root: Fit, leaves: Sequence[Leaf], sizes: Floats) -> Link:
    """Link every leaf that has estimates; `sizes` are the leaves' numbers of people."""
    layout = root.problem.layout
    fitted = [i for i, leaf in enumerate(leaves) if leaf.fit.theta is not None]
    estimates = Estimates(root, [leaves[i] for i in fitted], sizes[fitted]) if fitted else None
    # As in `Estimates`, the root comes first. It has no weight.
    weights = np.array([0, *(len(leaves[i].trees) for i in fitted)], np.float64)
    shifts = np.zeros((len(weights), len(layout.factors)))
    scales, rows = np.ones_like(shifts), []
    if estimates and settings.scale == "marker":
        scales[:] = [marker_unit(layout, m) for m in estimates.each]
    for f, factor in enumerate(layout.factors):
        names = _comparable_indicators(settings, root, f)
        method, steering = _method(settings, layout, f, names)
        pvalues = np.ones(len(names))
        if estimates:
            own = estimates.summaries(f, names, shifts, scales)
            means, sds = estimates.means[:, f], estimates.sds[:, f]
            if method in _BY_AGREEMENT:
                shift, scale = align(own, weights, steering, robust=method == "aligned")
                shifts[:, f], scales[:, f] = _relative_to_root(means + sds * shift, sds * scale)
            else:
                shift, scale = -means / sds, scales[:, f] / sds
            pvalues = agreement_pvalues(own, shift, scale, weights / settings.n_trees)
        supports = pvalues >= _AGREEING if method == "aligned" else steering
        rows += [(factor, *row, method) for row in zip(names, pvalues, supports, strict=True)]
    table = pd.DataFrame(rows, columns=["factor", "indicator", "pvalue", "supports", "method"])
    shape = len(leaves), len(layout.factors)
    linked = Link(np.zeros(shape), np.ones(shape), table)
    linked.shifts[fitted], linked.scales[fitted] = shifts[1:], scales[1:]
    return linked


def _relative_to_root(shifts: Floats, scales: Floats) -> tuple[Floats, Floats]:
    """The same link with the root unmoved, so that people whom it scores share the scale."""
    scales = scales / scales[0]
    return shifts - shifts[0] * scales, scales


def reject_unlinkable(settings: Settings, root: Fit, leaves: Sequence[Leaf]) -> None:
    """A leaf in which nobody answered a factor's linking items has no place on its scale."""
    layout = root.problem.layout
    for f in range(layout.n_first_order):
        names = _comparable_indicators(settings, root, f)
        method, steering = _method(settings, layout, f, names)
        items = [name for name in compress(names, steering) if name not in layout.factors]
        if not items:
            continue
        at = [layout.position[name] for name in items]
        enough = any if method in _BY_AGREEMENT else all
        for leaf in leaves:
            if leaf.fit.answers is not None and not enough(leaf.fit.answers.any(axis=0)[at]):
                leaf.fit = LeafFit("unlinked", f"too few of {', '.join(items)} were answered")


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


def _method(settings: Settings, layout: Layout, f: int, names: list[str]) -> tuple[str, Mask]:
    """How a factor is linked, and which of its indicators steer."""
    unit, origin = layout.unit_anchors.get((0, f)), layout.origin_anchors.get((0, f))
    if settings.scale == "marker":
        return "marker", np.isin(names, [unit.rhs if unit else ""])
    if (chosen := np.isin(names, settings.anchors)).any():
        return "anchored", chosen
    if origin and unit and layout.is_location(origin):
        return "the model's own anchor", np.isin(names, [origin.lhs, unit.rhs])
    return "aligned", np.ones(len(names), bool)


def _comparable_indicators(settings: Settings, root: Fit, f: int) -> list[str]:
    """A factor's anchors, and its indicators that load on no other and are alike in all groups."""
    layout, groups = root.problem.layout, root.calibration.groups
    values = layout.read(groups)
    by_key: dict[tuple[str, str, str], set[float]] = defaultdict(set)
    for row, value in zip(layout.table, values, strict=True):
        if row.op == "=~" or layout.is_location(row):
            by_key[row.key].add(value)
    unequal = {rhs if op == "=~" else lhs for (lhs, op, rhs), own in by_key.items() if len(own) > 1}
    every = layout.indicators
    pure = {name for name in every[f] if sum(name in names for names in every) == 1} - unequal
    return [name for name in every[f] if not pure or name in pure or name in settings.anchors]
