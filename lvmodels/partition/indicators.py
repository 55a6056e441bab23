"""Subgroups' estimates, reduced to the loadings and locations that can be compared.

Indicators are numbered as the items followed by the factors, which a second-order factor has as its
indicators. A location is an item's mean threshold, or minus an intercept.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.items import Items
from lvmodels.fit import Fit
from lvmodels.graphs.structure import factor_moments
from lvmodels.likelihood.cells import information_and_skew
from lvmodels.partition.extras import TRAITS, on_one_factor, with_extras
from lvmodels.scoring.priors import Normal, pooled
from lvmodels.spec.matrices import Matrices

_TOLERATED = 0.05  # differences this small, in residual SDs, never count as disagreement


class Indicators(NamedTuple):
    """2 x samples x indicators: loadings then locations, and variances (infinite if unknown)."""

    values: Floats
    variances: Floats


class Comparison:
    """The root's estimates, then each subgroup's, along the first axis of every array."""

    def __init__(self, root: Fit, thetas: Sequence[Floats], answers: Floats, sizes: Floats) -> None:
        self._layout = layout = root.problem.layout
        subgroups = [layout.all_matrices(theta) for theta in thetas]
        normals = [pooled(root.calibration.distributions, root.group_sizes)] + [
            pooled([Normal(*factor_moments(m)) for m in groups], counts.max(axis=1))
            for groups, counts in zip(subgroups, answers, strict=True)
        ]
        #: Samples x factors.
        self.means = np.array([normal.mean for normal in normals])
        self.sds = np.sqrt(np.array([normal.cov.diagonal() for normal in normals]).clip(1e-12))
        # The reference group's items stand for every group's.
        each = [root.calibration.groups[0]]
        for groups, normal in zip(subgroups, normals[1:], strict=True):
            each.append(with_extras(layout.items, groups[0], normal, each[0].extras))
        self._stacked = Matrices(*map(np.array, zip(*each, strict=True)))
        sample = root.problem.sample
        of_items = np.vstack([sample.observed.sum(axis=0), answers.sum(axis=1)])
        of_factors = np.tile(np.append(len(sample), sizes)[:, None], len(layout.factors))
        #: How many people inform each indicator.
        self._counts = np.hstack([of_items, of_factors])
        self._shares, self._noise = _precision(layout.items, each[0], normals[0])

    def indicators(
        self, f: int, names: Sequence[str], shifts: Floats, scales: Floats
    ) -> Indicators:
        """The indicators of factor `f`, which is standardised in each sample.

        `shifts` and `scales` link the factors that are themselves indicators.
        """
        layout, m = self._layout, self._stacked
        at = [layout.position[n] + len(layout.items.names) * (n in layout.factors) for n in names]
        unit = np.where(layout.items.ordinal, np.sqrt(np.abs(m.residual_var)), 1.0)
        of_items = ((m.thresholds * self._shares).sum(axis=2) - m.intercepts) / unit
        locations = np.hstack([of_items, (shifts - m.factor_means) / scales])[:, at]
        loadings = np.hstack([m.loadings[:, :, f] / unit, m.paths[:, :, f] / scales])[:, at]
        values = np.array([loadings * self.sds[:, [f]], locations - loadings * self.means[:, [f]]])
        return Indicators(values, self._variances(values, at))

    def _variances(self, values: Floats, at: list[int]) -> Floats:
        """Rough sampling variances of the indicators at these places, plus what is tolerated."""
        layout, noise = self._layout, self._noise[at]
        # An estimate's noise is its item's own, plus what it inherits from the factor's estimate.
        per_person = 1.5 * noise + values[0, 0] ** 2 * np.array([[1.0], [0.25]])
        # An ordinal item's unit is its residual SD, which is uncertain if it outweighs the others.
        information = values[0] ** 2 / noise
        dominance = information / (1 + information.sum(axis=1, keepdims=True) - information)
        is_ordinal = np.append(layout.items.ordinal, [False] * len(layout.factors))[at]
        of_unit = 2 * is_ordinal * values**2 * ((1 + dominance) ** 2 - 1)
        with np.errstate(divide="ignore"):
            variances = (per_person[:, None] + of_unit) / (self._counts[:, at] * (values[0] != 0))
        return variances + _TOLERATED**2 * noise


def _precision(items: Items, m: Matrices, whole: Normal) -> tuple[Floats, Floats]:
    """Each threshold's share in its item's location, and one answer's variance about a location."""
    explained = (m.loadings @ whole.cov * m.loadings).sum(axis=1).clip(0)
    form = on_one_factor(m, whole)
    squares = form.cuts**2 / (items.link_sd[:, None] ** 2 + form.slopes**2)
    density = np.exp(-0.5 * squares.clip(max=50)) * items.has_cut
    noise = np.abs(m.residual_var) + 0.05 * explained
    if items.any_ordinal:
        table = form.table(items, TRAITS)
        noise = np.where(items.ordinal, 1 / information_and_skew(table)[0].mean(axis=1), noise)
    shares = density / np.maximum(density.sum(axis=1, keepdims=True), 1e-300)
    return shares, np.concatenate([noise, whole.cov.diagonal()])
