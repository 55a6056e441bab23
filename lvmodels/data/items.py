"""The kinds of a model's items, and how their answers index a probability table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.families import FAMILIES
from lvmodels.families.base import ABOVE, LINK_SD, Family

#: Stands for the infinite cut beyond an item's first and last category.
FAR = 1e3


@dataclass(frozen=True)
class Items:
    """Item names, their numbers of categories (0 if numeric) and their families' names.

    A table has a row for each category of an ordinal item, and three for a numeric item: the
    coefficients of 1, y and y^2 in its log density.
    """

    names: tuple[str, ...]
    n_categories: tuple[int, ...]
    family_names: tuple[str, ...]

    @cached_property
    def families(self) -> list[Family]:
        """Each item's family."""
        return [FAMILIES[name] for name in self.family_names]

    @cached_property
    def members(self) -> dict[str, Mask]:
        """The items of each family that has any, by its name."""
        names = np.array(self.family_names)
        return {name: names == name for name in dict.fromkeys(self.family_names)}

    @cached_property
    def ordinal(self) -> Mask:
        """Which items are ordinal."""
        return np.array(self.n_categories) > 0

    @cached_property
    def any_ordinal(self) -> bool:
        """Whether some item is ordinal."""
        return any(self.n_categories)

    @cached_property
    def all_ordinal(self) -> bool:
        """Whether no item is numeric."""
        return all(self.n_categories)

    @cached_property
    def all_log_concave(self) -> bool:
        """Whether a person's likelihood is sure to have no second maximum."""
        return all(family.is_log_concave for family in self.families)

    @cached_property
    def n_cuts(self) -> int:
        """The width of the threshold matrix."""
        return max(k - 1 if k else 2 for k in self.n_categories)

    @cached_property
    def has_cut(self) -> Mask:
        """Which entries of the threshold matrix are an ordinal item's thresholds."""
        return np.arange(self.n_cuts) < np.array(self.n_categories)[:, None] - 1

    @cached_property
    def has_category(self) -> Mask:
        """Items x categories: which exist."""
        return np.arange(self.n_cuts + 1) < np.array(self.n_categories)[:, None]

    @cached_property
    def n_extras(self) -> int:
        """The width of the matrix of extra parameters."""
        return max(len(family.extras) for family in self.families)

    @cached_property
    def cumulative(self) -> Mask:
        """Which items are a latent response, whole or cut at increasing thresholds."""
        return np.array([family.is_cumulative for family in self.families])

    @cached_property
    def link_sd(self) -> Floats:
        """The SD of each item's residual when its variance parameter is 1."""
        return np.array([LINK_SD[family.link] for family in self.families])

    @cached_property
    def most_information(self) -> Floats:
        """About the most that an answer's log-probability can curve in its linear predictor."""
        kinds = zip(self.families, self.n_categories, strict=True)
        return np.array([family.most_information(count) for family, count in kinds])

    @cached_property
    def row_item(self) -> Ints:
        """The item of each table row."""
        return np.repeat(np.arange(len(self.names)), [k or 3 for k in self.n_categories])

    @cached_property
    def first_row(self) -> Ints:
        """Each item's first table row."""
        return np.searchsorted(self.row_item, np.arange(len(self.names)))

    @cached_property
    def row_level(self) -> Ints:
        """Each table row's category, or its power of y."""
        return np.arange(len(self.row_item)) - self.first_row[self.row_item]

    @cached_property
    def row_parameters(self) -> Ints:
        """The parameters that each table row reads, as places in `parameter_pool`."""
        p, blocks = len(self.names), []
        first_extra, end = p * self.n_cuts, p * (self.n_cuts + self.n_extras)
        for j, (family, count) in enumerate(zip(self.families, self.n_categories, strict=True)):
            thresholds = j * self.n_cuts + np.arange(count - 1 if count else 2)
            extras = first_extra + j * self.n_extras + np.arange(len(family.extras))
            blocks.append(np.concatenate([thresholds, extras, (end, end + 1)])[family.reads(count)])
        places = np.full((len(self.row_item), max(b.shape[1] for b in blocks)), end + 2 + ABOVE)
        for first, block in zip(self.first_row, blocks, strict=True):
            places[first : first + len(block), : block.shape[1]] = block
        return places

    @cached_property
    def n_read(self) -> dict[str, int]:
        """By family, how many parameters the widest of its table rows reads."""
        counts = np.array(self.n_categories)
        widest = {name: int(counts[members].max()) for name, members in self.members.items()}
        return {name: FAMILIES[name].reads(count).shape[1] for name, count in widest.items()}

    def row_locals(self, n_dimensions: int) -> Ints:
        """Each table row's slopes and parameters, as places in all slopes followed by the pool."""
        if n_dimensions not in self._row_locals:
            slopes = self.row_item[:, None] * n_dimensions + np.arange(n_dimensions)
            parameters = len(self.names) * n_dimensions + self.row_parameters
            self._row_locals[n_dimensions] = np.hstack([slopes, parameters])
        return self._row_locals[n_dimensions]

    @cached_property
    def _row_locals(self) -> dict[int, Ints]:
        return {}


def parameter_pool(*matrices: Floats) -> Floats:
    """The items' cuts and any extras as one vector, followed by the two outer cuts."""
    return np.concatenate([*matrices, (-FAR, FAR)], axis=None)
