"""What can make estimates inadmissible."""

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.estimation.base import RUNAWAY_SLOPE
from lvmodels.graphs.structure import factor_moments
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices


def defects(layout: Layout, m: Matrices) -> list[str]:
    """One group's negative variances, or else its impossible correlations and runaway loadings."""
    items = layout.items
    names, variances = [*items.names, *layout.factors], [*m.residual_var, *m.factor_cov.diagonal()]
    if negative := [name for name, variance in zip(names, variances, strict=True) if variance < 0]:
        return [f"the variance of {name} is negative" for name in negative]
    found = [
        f"the correlations of the {what} are impossible"
        for what, cov in (("factors", m.factor_cov), ("residuals", m.residual_cov))
        if _is_indefinite(cov)
    ]
    explained = np.vecdot(m.loadings @ factor_moments(m)[1], m.loadings)
    steep = items.ordinal & (explained > (RUNAWAY_SLOPE * items.link_sd) ** 2 * m.residual_var)
    return found + [f"the loading of {names[j]} grows without bound" for j in steep.nonzero()[0]]


def _is_indefinite(cov: Floats) -> bool:
    is_diagonal = np.count_nonzero(cov) == np.count_nonzero(cov.diagonal())
    return not is_diagonal and np.linalg.eigvalsh(cov)[0] < -1e-10 * cov.diagonal().max()
