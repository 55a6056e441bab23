"""How well a sample places its factors on a scale that the model itself anchors."""

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.estimation.solve import Solution
from lvmodels.graphs.structure import factor_moments

_STEP = 1e-6


def moment_errors(solution: Solution) -> Floats | None:
    """Factors x 2 x 2: the covariance of the estimates of the reference group's mean and SD.

    None unless an item sets some factor's origin, as each sample's scale is otherwise its own.
    """
    layout, theta = solution.point.layout, solution.point.theta
    if not any(map(layout.is_location, layout.origin_anchors.values())):
        return None

    def moments(values: Floats) -> Floats:
        mean, cov = factor_moments(layout.matrices(values))
        return np.column_stack([mean, np.sqrt(cov.diagonal().clip(0))])

    structural = (row for row in layout.table if row.subject in layout.factors and row.group == 0)
    columns = sorted({row.free for row in structural if row.free >= 0})
    nudged = np.array([moments(theta + step) for step in _STEP * np.eye(len(theta))[columns]])
    slopes = (nudged.reshape(len(columns), len(layout.factors), 2) - moments(theta)) / _STEP
    covariance = solution.quick_covariance()[np.ix_(columns, columns)]
    return np.nan_to_num(np.einsum("afi,ab,bfj->fij", slopes, covariance, slopes))
