"""A grown forest as data, and which of its leaves speak for each person."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from forest.scale.links import Link
from forest.settings import Settings
from forest.trees.records import Tiers, Trees
from forest.trees.rules import CovariateSpace
from lvmodels import Calibration, Fit
from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.partition import (
    Correction,
    Measurement,
)

#: Stands for the model fitted to everyone, the last resort of the fallback.
ROOT = -1


@dataclass(frozen=True)
class People:
    """Rows to be scored: their covariates, encoded answers, groups and labels."""

    numbers: Floats
    values: Floats
    group: Ints
    index: pd.Index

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
    """The trees, and their leaves' models on the forest's scale."""

    settings: Settings
    root: Fit
    space: CovariateSpace
    trees: Trees
    link: Link

    @cached_property
    def measurement(self) -> Measurement:
        """What the leaves' estimates mean."""
        return Measurement(self.root, on_markers=self.settings.scale == "marker")

    @cached_property
    def correction(self) -> Correction:
        """The moderated model. An item by which the model anchors itself does not move."""
        settings, factors = self.settings, self.measurement.factors
        marked = [f.origin for f in factors if f.origin and f.unit and f.is_first_order]
        return Correction(self.root, settings.covariates, settings.anchors or marked)

    @property
    def is_moderated(self) -> bool:
        """Whether EAP scores come from the moderated model."""
        return self.settings.scoring == "moderated"

    @property
    def scores_by_moderation(self) -> bool:
        """Whether those of the default method do."""
        return self.is_moderated and self.settings.method == "eap"

    def calibration(self, leaf: int) -> Calibration:
        """A leaf's item parameters and trait distributions; the root's where it saw no answer."""
        if leaf == ROOT:
            return self.measurement.whole
        fit, link = self.trees.leaves[leaf].fit, self.link
        return self.measurement.calibration(
            np.asarray(fit.theta), np.asarray(fit.answers), link.shifts[leaf], link.scales[leaf]
        )

    @cached_property
    def tiers(self) -> Tiers:
        """The leaves that have estimates."""
        return self.trees.tiers(self.settings.fallback)

    def people(self, data: pd.DataFrame | None = None) -> People:
        """New or fitted rows, encoded for the trees."""
        data = self.root.problem.data if data is None else data
        values, group = self.measurement.encode(data)
        return People(self.space.numbers(data), values, group, data.index)

    def sources(self, people: People) -> Iterator[Source]:
        """Each leaf that scores anyone. A person is scored from the best tier that they are in."""
        waiting = people.answered.copy()
        for leaves in self.tiers:
            exact = [i for i in leaves if not self.trees.leaves[i].fit.is_rough]
            for i, rows in self.trees.members(exact, people.numbers, np.flatnonzero(waiting)):
                waiting[rows] = False
                weight = self.trees.weight(i, self.settings.size_power)
                yield Source(i, rows, weight, is_relevant=leaves is self.tiers.relevant)
        if self.settings.fallback and waiting.any():
            yield Source(ROOT, np.flatnonzero(waiting), 1.0, is_relevant=False)
