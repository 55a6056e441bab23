"""Scoring people from the leaves that they fall in."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from forest.records import Trees
from forest.scale.linking import Link, marker_unit
from forest.settings import Settings
from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.fit import Fit
from lvmodels.scoring.calibration import Calibration
from lvmodels.scoring.priors import Normal, pooled
from lvmodels.spec.matrices import Matrices

#: Stands for the model fitted to everyone, the last resort of the fallback.
ROOT = -1


@dataclass(frozen=True)
class People:
    """Rows to be scored: their covariates, encoded answers and groups."""

    numbers: Floats
    values: Floats
    group: Ints

    @cached_property
    def answered(self) -> Mask:
        """Who gave any answer."""
        return ~np.isnan(self.values).all(axis=1)


class Source(NamedTuple):
    """A leaf, by its place among the forest's, and the rows that it scores."""

    leaf: int
    rows: Ints
    weight: float
    is_relevant: bool


@dataclass(frozen=True)
class Ensemble:
    """The leaves' models, on the forest's scale."""

    settings: Settings
    root: Fit
    trees: Trees
    link: Link

    def calibration(self, leaf: int) -> Calibration:
        """A leaf's item parameters and trait distributions; the root's where it saw no answer."""
        if leaf == ROOT:
            return self._whole
        layout, fit = self.root.problem.layout, self.trees.leaves[leaf].fit
        shift, scale = self.link.shifts[leaf], self.link.scales[leaf]
        unlinked = layout.all_matrices(np.asarray(fit.theta))
        own = (m.rescaled(shift, scale, layout.items.ordinal) for m in unlinked)
        seen = np.asarray(fit.answers) > 0
        return replace(
            self._whole, groups=list(map(_filled, own, self._whole.groups, seen, strict=True))
        )

    @cached_property
    def _whole(self) -> Calibration:
        layout, whole = self.root.problem.layout, self.root.calibration
        if self.settings.scale != "marker":
            return whole
        unit = marker_unit(layout, whole.groups[0])
        return replace(
            whole, groups=[m.rescaled(0 * unit, unit, layout.items.ordinal) for m in whole.groups]
        )

    def distribution(self, leaf: int) -> Normal:
        """The factors' distribution among all of a leaf's people."""
        sizes = np.asarray(self.trees.leaves[leaf].fit.answers).max(axis=1)
        return pooled(self.calibration(leaf).distributions, sizes)

    @cached_property
    def tiers(self) -> list[list[int]]:
        """The leaves that have estimates: the relevant, then the merely stable, then the rest."""
        tiers: list[list[int]] = [[], [], []]
        for i, leaf in enumerate(self.trees.leaves):
            if leaf.fit.theta is not None:
                tiers[{"relevant": 0, "unstable": 2}.get(leaf.fit.verdict, 1)].append(i)
        return tiers if self.settings.fallback else tiers[:1]

    def sources(self, people: People) -> Iterator[Source]:
        """Each leaf that scores anyone. A person is scored from the best tier that they are in."""
        waiting = people.answered.copy()
        for leaves in self.tiers:
            for i, rows in self.trees.members(leaves, people.numbers, np.flatnonzero(waiting)):
                waiting[rows] = False
                yield Source(i, rows, self.weight(i), is_relevant=leaves is self.tiers[0])
        if self.settings.fallback and waiting.any():
            yield Source(ROOT, np.flatnonzero(waiting), 1.0, is_relevant=False)

    def weight(self, leaf: int) -> float:
        """A leaf counts once for each tree that ends in it, and for more if it is large."""
        own = self.trees.leaves[leaf]
        share = self.trees.nodes[own.node].n / self.trees.nodes[0].n
        return len(own.trees) * share**self.settings.size_power

    def average(
        self, people: People, method: str, shared: Normal | None
    ) -> tuple[Floats, Floats, Ints]:
        """Scores, standard errors with the leaves' disagreement in them, and subgroup counts."""
        n, n_factors = len(people.values), len(self.root.model.factors)
        # Sums of gaps from a person's first score keep the variance exact, and ML's infinities.
        first = np.full((n, n_factors), np.nan)
        gaps, squares = np.zeros((2, n, n_factors))
        weights, n_subgroups = np.zeros((n, 1)), np.zeros(n, int)
        for leaf, rows, weight, is_relevant in self.sources(people):
            scores, errors = self.calibration(leaf).score_values(
                people.values[rows], people.group[rows], method, shared
            )
            origin = first[rows] = np.where(weights[rows] > 0, first[rows], scores)
            gap = np.subtract(scores, origin, out=np.zeros_like(scores), where=np.isfinite(origin))
            weights[rows] += weight
            gaps[rows] += weight * gap
            squares[rows] += weight * (gap**2 + errors**2)
            n_subgroups[rows] += is_relevant
        with np.errstate(invalid="ignore"):
            mean_gap = gaps / weights
            return first + mean_gap, np.sqrt(squares / weights - mean_gap**2), n_subgroups


def _filled(own: Matrices, whole: Matrices, seen: Mask) -> Matrices:
    """A group's matrices in a leaf, with the root's for the items that it did not answer there."""
    if seen.all():
        return own
    if not seen.any():
        return whole
    alone = np.diag(whole.residual_var * ~seen)
    return own._replace(
        loadings=np.where(seen[:, None], own.loadings, whole.loadings),
        thresholds=np.where(seen[:, None], own.thresholds, whole.thresholds),
        intercepts=np.where(seen, own.intercepts, whole.intercepts),
        residual_var=np.where(seen, own.residual_var, whole.residual_var),
        residual_cov=own.residual_cov * np.outer(seen, seen) + alone,
    )
