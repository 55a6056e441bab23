"""An item's answers, given what the factors explain of its linear predictor."""

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.items import Items, parameter_pool
from lvmodels.likelihood.cells import Cells
from lvmodels.spec.matrices import Matrices


def category_chances(items: Items, m: Matrices, j: int, explained: Floats) -> Floats:
    """Categories x values of loadings @ factors: ordinal item j's probabilities."""
    rows, sd = np.flatnonzero(items.row_item == j), abs(m.residual_var[j]) ** 0.5
    pool = parameter_pool((m.thresholds - m.intercepts[:, None]) / sd, m.extras)
    predictor = np.broadcast_to(explained / sd, (len(rows), len(explained)))
    cells = Cells(items, rows[:, None], predictor, pool[items.row_parameters[rows].T, None])
    return np.exp(cells.logp)


def expected_answer(items: Items, m: Matrices, j: int, explained: Floats) -> Floats:
    """Item j's expected answer, or category number, at values of loadings @ factors."""
    if not items.ordinal[j]:
        return m.intercepts[j] + explained
    return np.arange(items.n_categories[j]) @ category_chances(items, m, j, explained)
