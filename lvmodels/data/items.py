"""The kinds of a model's items, and how their answers index a probability table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask

#: Stands for the infinite cut beyond an item's first and last category.
FAR = 1e3


@dataclass(frozen=True)
class Items:
    """Item names, their numbers of categories (0 if numeric) and the ordinal items' link.

    A table has a row for each category of an ordinal item, and three for a numeric item: the
    coefficients of 1, y and y^2 in its log density.
    """

    names: tuple[str, ...]
    n_categories: tuple[int, ...]
    link: str = "probit"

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
    def link_sd(self) -> Floats:
        """The SD of each item's residual when its variance parameter is 1."""
        return np.where(self.ordinal & (self.link == "logit"), np.pi / np.sqrt(3), 1.0)

    @cached_property
    def most_information(self) -> Floats:
        """About the most that an answer's log-probability can curve in its linear predictor."""
        logistic = np.where(np.array(self.n_categories) == 2, 0.3, 0.5)
        return np.where(self.ordinal & (self.link == "logit"), logistic, 1.0)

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
    def row_cuts(self) -> Ints:
        """Each table row's lower and upper cut, as places in `with_far(cuts)`."""
        item, level = self.row_item, self.row_level
        ordinal, size = self.ordinal[item], len(self.names) * self.n_cuts
        upper = item * self.n_cuts + np.where(ordinal, level, 1)
        lower = np.where(ordinal & (level == 0), size, upper - 1)
        upper[level == np.array(self.n_categories)[item] - 1] = size + 1
        return np.column_stack([lower, upper])

    def row_locals(self, n_dimensions: int) -> Ints:
        """Each table row's slopes and two cuts, as places in all slopes followed by the cuts."""
        if n_dimensions not in self._row_locals:
            slopes = self.row_item[:, None] * n_dimensions + np.arange(n_dimensions)
            cuts = len(self.names) * n_dimensions + self.row_cuts
            self._row_locals[n_dimensions] = np.hstack([slopes, cuts])
        return self._row_locals[n_dimensions]

    @cached_property
    def _row_locals(self) -> dict[int, Ints]:
        return {}


def with_far(cuts: Floats) -> Floats:
    """The cuts as a vector, followed by the two outer ones."""
    return np.concatenate([cuts.ravel(), (-FAR, FAR)])
