"""How often each answer to an item was given."""

from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints

MOST_SCALE_POINTS = 15


class Tally(NamedTuple):
    """An item's distinct answers from low to high, and the count of each."""

    values: Floats
    counts: Ints

    @classmethod
    def of(cls, answers: Floats) -> Tally:
        """Count the answers that were given."""
        ordered = np.sort(answers)
        ordered = ordered[: ordered.searchsorted(np.nan)]
        is_first = np.empty(len(ordered) + 1, bool)
        is_first[0] = is_first[-1] = True
        np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:-1])
        (starts,) = is_first.nonzero()
        return cls(ordered[starts[:-1]], starts[1:] - starts[:-1])

    def facing(self, side: int) -> Tally:
        """The tally itself for side 1, and its mirror image for -1, so that the end is the top."""
        return self if side > 0 else Tally(-self.values[::-1], self.counts[::-1])

    @property
    def is_whole(self) -> bool:
        """Whether every answer is a whole number."""
        return bool((self.values == np.rint(self.values)).all())
