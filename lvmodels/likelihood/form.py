"""A model in the standard form that integrators take."""

from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.items import Items, parameter_pool
from lvmodels.likelihood.cells import Cells

ONE_SITE = np.ones((1, 1))


class Form(NamedTuple):
    """An item's linear predictor is its slopes times standard normal variables.

    On a grid, these are independent and all items share them. Under expectation propagation an item
    has one slope, on its own *site*, and the sites correlate.
    """

    slopes: Floats  # items x dimensions
    cuts: Floats  # items x thresholds, less the predictor's mean
    extras: Floats  # items x extra parameters
    correlations: Floats = ONE_SITE  # sites x sites

    @property
    def pool(self) -> Floats:
        """What table rows read."""
        return parameter_pool(self.cuts, self.extras)

    def table(self, items: Items, nodes: Floats) -> Cells:
        """Every table row at the nodes, which are dimensions x nodes."""
        return Cells.table(items, self.slopes @ nodes, self.pool)


def flat_moves(moves: Form) -> Floats:
    """Parameters x (slopes, pool, correlations), from a form with a first axis of parameters."""
    slopes, cuts, extras, correlations = (part.reshape(len(part), -1) for part in moves)
    outer_cuts = np.zeros((len(slopes), 2))
    return np.concatenate((slopes, cuts, extras, outer_cuts, correlations), axis=1)
