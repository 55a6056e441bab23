"""The ways in which a covariate may move a model, and how likely each is to be taken.

A coefficient is zero, or normal with one of four SDs. Coefficients of one kind along one covariate
share the chances of those five *sizes*, which have a Dirichlet prior: so data in which many items
move a little, and data in which a few move a lot, both find their own prior.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.estimation.marginal import uninformed_categories
from lvmodels.estimation.solve import Solution
from lvmodels.likelihood.propagation import Propagation
from lvmodels.moderation.offsets import Offsets
from lvmodels.moderation.population import Population
from lvmodels.spec.matrices import Matrices

EVERY_ITEM = "(all items)"
SIZES = np.array([0.0, 0.04, 0.12, 0.36, 1.0])  # SDs, in the direction's unit
#: By kind of direction, the Dirichlet prior's counts for the sizes.
COUNTS = {
    "mean": (0.0, 0.3, 0.5, 1.0, 0.7),
    "common": (2.0, 0.5, 0.5, 0.3, 0.03),
    "location": (6.0, 0.3, 0.3, 0.4, 0.05),
    "shape": (12.0, 0.4, 0.4, 0.2, 0.02),
    "none": (1.0, 0.0, 0.0, 0.0, 0.0),
    "forced": (0.0, 0.0, 0.0, 0.0, 1.0),
}
_LOG_UNIT, _MEAN_UNIT = 0.8, 1.5
_MOST_WITH_SINGLE_GAPS = 130  # directions; time and memory grow with their square


class Direction(NamedTuple):
    """What moves (a `parameter` of a `subject`), its kind of prior, its unit and its offsets."""

    subject: str
    parameter: str
    kind: str
    unit: float
    places: Ints


@dataclass(frozen=True)
class Directions:
    """Every direction. Each factor's mean comes first."""

    each: Sequence[Direction]
    width: int

    @classmethod
    def of(cls, population: Population, solution: Solution, anchors: Collection[str]) -> Directions:
        """Those of a model with these estimates. Nothing moves an anchor."""
        layout, width, m = population.layout, population.width, solution.groups[0]
        # Where a group lacks an option, an item's gaps mean different things in different groups.
        lacking = uninformed_categories(layout, solution.estimator.responses).any(axis=(0, 2))
        at = Offsets(*(part[0] for part in Offsets.of(np.arange(width)[None], layout.items)))
        each = [*_of_factors(population, at), *_of_items(population, m, anchors, lacking, at)]
        if len(each) > _MOST_WITH_SINGLE_GAPS:
            each = [d for d in each if d.subject == EVERY_ITEM or "log_gap_" not in d.parameter]
        return cls(each, width)

    @cached_property
    def matrix(self) -> Floats:
        """Directions x offsets."""
        matrix = np.zeros((len(self.each), self.width))
        for row, direction in zip(matrix, self.each, strict=True):
            row[direction.places] = 1.0
        return matrix

    @cached_property
    def units(self) -> Floats:
        """The SD of each one's largest size."""
        return np.array([direction.unit for direction in self.each])

    def place(self, subject: str, parameter: str) -> int | None:
        """Where a direction is, if it exists."""
        return self._places.get((subject, parameter))

    @cached_property
    def _places(self) -> dict[tuple[str, str], int]:
        return {(d.subject, d.parameter): at for at, d in enumerate(self.each)}


def _of_factors(population: Population, at: Offsets) -> Iterator[Direction]:
    layout, integrator = population.layout, population.integrator
    factors = layout.factors[: layout.n_first_order]
    for f, factor in enumerate(factors):
        yield Direction(factor, "mean", "mean", _MEAN_UNIT, at.mean[[f]])
    for f, factor in enumerate(factors):
        # An item with a site of its own would make the sites' correlations personal.
        loaded = layout.pattern.loadings[:, f]
        if not (isinstance(integrator, Propagation) and (integrator.of_items @ loaded).any()):
            yield Direction(factor, "log_sd", "common", _LOG_UNIT, at.log_sd[[f]])


def _of_items(
    population: Population, m: Matrices, anchors: Collection[str], lacking: Mask, at: Offsets
) -> Iterator[Direction]:
    items, integrator = population.layout.items, population.integrator
    free = np.array([name not in anchors for name in items.names])
    has_gap = items.has_cut & (np.arange(items.n_cuts) > 0) & (free & ~lacking)[:, None]
    # An item that runs one way in half of the people has no slope overall, so take the others'.
    steepness = np.abs(integrator.form(m).slopes[:, 0])
    slope_units = _LOG_UNIT * np.maximum(steepness, np.median(steepness))
    for j in np.flatnonzero(free):
        name, gaps = items.names[j], at.stretch[j, has_gap[j]]
        yield Direction(name, "location", "location", items.link_sd[j], at.location[[j]])
        if not (isinstance(integrator, Propagation) and integrator.is_split[j]):
            yield Direction(name, "slope", "shape", slope_units[j], at.slope[[j]])
            if not items.ordinal[j]:
                yield Direction(name, "log_residual_sd", "shape", _LOG_UNIT, at.log_noise[[j]])
        if len(gaps):
            yield Direction(name, "log_gaps", "shape", _LOG_UNIT, gaps)
        for k, gap in enumerate(gaps if len(gaps) > 1 else (), 1):
            yield Direction(name, f"log_gap_{k}", "shape", _LOG_UNIT, gap[None])
    # Response styles: avoiding the ends, liking some category, and agreeing whatever is asked.
    if has_gap.any(axis=1).sum() > 1:
        yield Direction(EVERY_ITEM, "log_gaps", "common", _LOG_UNIT, at.stretch[has_gap])
        alike = np.array(items.n_categories) == np.bincount(items.n_categories)[1:].argmax() + 1
        for k in (
            np.flatnonzero(has_gap[alike].sum(axis=0) > 1).tolist() if items.n_cuts > 2 else ()
        ):
            places = at.stretch[alike & has_gap[:, k], k]
            yield Direction(EVERY_ITEM, f"log_gap_{k}", "common", _LOG_UNIT, places)
    signs = np.sign(m.loadings[free & items.ordinal].sum(axis=1))
    if min((signs > 0).sum(), (signs < 0).sum()) > 1:  # else agreeing cannot be told from the trait
        places = at.location[free & items.ordinal]
        yield Direction(EVERY_ITEM, "location", "common", items.link_sd.max() / 2, places)
