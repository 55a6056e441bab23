"""Putting the leaves' factors on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from forest.scale.alignment import agreement_pvalues, align, alignment_errors
from forest.settings import Settings
from forest.trees.records import Leaf, LeafFit, Trees
from lvmodels import Fit, ModelError
from lvmodels.arrays import Floats, Mask
from lvmodels.errors import require_choice
from lvmodels.partition import Measurement

_AGREEING = 0.01  # the p-value below which an indicator counts as differing between leaves
_BY_AGREEMENT = ("aligned", "anchored")  # the other methods take the scale that the model sets


@dataclass(frozen=True)
class Link:
    """Leaf i's factors are (eta - shifts[i]) / scales[i] on the forest's scale.

    `table` has a row per factor and indicator: `method`, `pvalue` and `supports`. `errors` is
    leaves x factors x 2 x 2: the covariance of the estimates of a leaf's mean and SD on that scale.
    """

    shifts: Floats
    scales: Floats
    table: pd.DataFrame
    errors: Floats
    covariates: Sequence[str]

    def error_variances(self, leaf: int, z: Floats) -> Floats:
        """What the leaf's uncertain place adds to scores that lie z of its SDs above its mean."""
        errors = self.errors[leaf]
        return errors[:, 0, 0] + 2 * z * errors[:, 0, 1] + z**2 * errors[:, 1, 1]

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

    def is_trusted(self, factor: str, covariate: str | None = None) -> bool:
        """A robust link needs most indicators to agree, and chosen anchors must all agree.

        The leaves have one link, so the answer is the same for every covariate.
        """
        require_choice("covariate", covariate, (None, *self.covariates))
        rows = self._rows(factor)
        if (rows["method"] == "aligned").all():
            return bool(rows["supports"].mean() > 0.5)
        anchors = rows.loc[rows["supports"], "pvalue"]
        return len(anchors) < 2 or bool((anchors >= _AGREEING).all())

    def _rows(self, factor: str) -> pd.DataFrame:
        require_choice("factor", factor, self.table["factor"].unique())
        return self.table[self.table["factor"] == factor]


def link(settings: Settings, measurement: Measurement, trees: Trees) -> Link:
    """Link every leaf that has estimates."""
    places, thetas, answers = [], [], []
    for i, leaf in enumerate(trees.leaves):
        if leaf.fit.theta is not None and leaf.fit.answers is not None:
            places.append(i)
            thetas.append(leaf.fit.theta)
            answers.append(leaf.fit.answers)
    fitted = [trees.leaves[i] for i in places]
    sizes = np.array([trees.nodes[leaf.node].n for leaf in fitted], float)
    comparison = measurement.compare(thetas, answers, sizes) if fitted else None
    # As in the comparison, the root comes first. It has no weight.
    weights = np.array([0, *(len(leaf.trees) for leaf in fitted)], np.float64)
    shifts = np.zeros((len(weights), len(measurement.factors)))
    scales, errors, rows = np.ones_like(shifts), np.zeros((*shifts.shape, 2, 2)), []
    if comparison and settings.scale == "marker":
        scales[:] = [measurement.marker_units(theta) for theta in (measurement.root.theta, *thetas)]
    for f, factor in enumerate(measurement.factors):
        method, names, steering = _plan(settings, measurement, f)
        pvalues = np.ones(len(names))
        if comparison:
            indicators = comparison.indicators(f, names, shifts, scales)
            means, sds = comparison.means[:, f], comparison.sds[:, f]
            if method in _BY_AGREEMENT:
                shift, scale = align(indicators, weights, steering, robust=method == "aligned")
                shifts[:, f], scales[:, f] = _relative_to_root(means + sds * shift, sds * scale)
                # The whole sample defines the scale, so a leaf that holds most of it hardly errs.
                rest = 1 - np.append(trees.nodes[0].n, sizes) / trees.nodes[0].n
                units = rest * (sds / scales[:, f]) ** 2
                errors[:, f] = alignment_errors(indicators, steering) * units[:, None, None]
            else:
                shift, scale = -means / sds, scales[:, f] / sds
                for place, leaf in enumerate(fitted, 1):
                    if method != "marker" and leaf.fit.moment_errors is not None:
                        errors[place, f] = leaf.fit.moment_errors[f]
            pvalues = agreement_pvalues(indicators, shift, scale, weights / settings.n_trees)
        supports = pvalues >= _AGREEING if method == "aligned" else steering
        rows += [(factor.name, *row, method) for row in zip(names, pvalues, supports, strict=True)]
    table = pd.DataFrame(rows, columns=["factor", "indicator", "pvalue", "supports", "method"])
    shape = len(trees.leaves), len(measurement.factors)
    linked = Link(
        np.zeros(shape), np.ones(shape), table, np.zeros((*shape, 2, 2)), settings.covariates
    )
    linked.errors[places] = errors[1:]
    linked.shifts[places], linked.scales[places] = shifts[1:], scales[1:]
    return linked


def _relative_to_root(shifts: Floats, scales: Floats) -> tuple[Floats, Floats]:
    """The same link with the root unmoved, so that people whom it scores share the scale."""
    scales = scales / scales[0]
    return shifts - shifts[0] * scales, scales


def reject_unlinkable(settings: Settings, measurement: Measurement, leaves: Sequence[Leaf]) -> None:
    """A leaf in which nobody answered a factor's linking items has no place on its scale."""
    for f, factor in enumerate(measurement.factors):
        method, names, steering = _plan(settings, measurement, f)
        items = [name for name in compress(names, steering) if name in measurement.items]
        if not (factor.is_first_order and items):
            continue
        at = [measurement.items.index(name) for name in items]
        enough = any if method in _BY_AGREEMENT else all
        for leaf in leaves:
            if leaf.fit.answers is not None and not enough(leaf.fit.answers.any(axis=0)[at]):
                leaf.fit = LeafFit("unlinked", f"too few of {', '.join(items)} were answered")


def marker_delta_scores(fit: Fit, data: pd.DataFrame | None = None) -> pd.DataFrame:
    """One model's scores as in the first paper: posterior modes on the marker's delta scale."""
    units = Measurement(fit).marker_units(fit.theta)
    return fit.scores(data, "map", "group") / np.repeat(units, 2)


def check_anchors(settings: Settings, measurement: Measurement) -> None:
    """Refuse anchors that could not link a factor, before any tree is grown."""
    anchors = set(settings.anchors)
    for factor in measurement.factors:
        if anchors and factor.is_first_order and anchors.isdisjoint(factor.indicators):
            raise ModelError(
                f"anchors has no item of the factor {factor.name!r}; name one for each."
            )


class _Plan(NamedTuple):
    """How a factor is linked, the indicators that are compared, and which of those steer."""

    method: str
    names: list[str]
    steering: Mask


def _plan(settings: Settings, measurement: Measurement, f: int) -> _Plan:
    factor = measurement.factors[f]
    names = [name for name in factor.indicators if name in (*factor.comparable, *settings.anchors)]
    if settings.scale == "marker":
        return _Plan("marker", names, np.isin(names, [factor.unit or ""]))
    if (chosen := np.isin(names, settings.anchors)).any():
        return _Plan("anchored", names, chosen)
    if factor.origin and factor.unit:
        return _Plan("the model's own anchor", names, np.isin(names, [factor.origin, factor.unit]))
    return _Plan("aligned", names, np.ones(len(names), bool))
