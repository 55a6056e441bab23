"""What can make estimates inadmissible."""

from itertools import compress

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.linalg import correlations, flat_variables
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.paths import PathLayout

#: An ordinal item this steep, in residual SDs, has a standardised loading above .995.
RUNAWAY_SLOPE = 10.0
_COLLINEAR = 1e-4  # how near a correlation must be to 1 to count as there


def defects(layout: Layout, m: Matrices) -> list[str]:
    """One group's negative variances, or else its impossible correlations and runaway loadings."""
    items = layout.items
    names, variances = [*items.names, *layout.factors], [*m.residual_var, *m.factor_cov.diagonal()]
    if negative := [name for name, variance in zip(names, variances, strict=True) if variance < 0]:
        return [f"the variance of {name} is negative" for name in negative]
    faults = [
        f"the correlations of the {what} are impossible"
        for what, cov in (("factors", m.factor_cov), ("residuals", m.residual_cov))
        if _is_indefinite(cov)
    ]
    if not faults and (collinear := collinear_factors(layout, m)):
        faults.append(f"the factors {' and '.join(collinear)} correlate perfectly")
    explained = np.vecdot(m.loadings @ _total_cov(m), m.loadings)
    steep = items.ordinal & (explained > (RUNAWAY_SLOPE * items.link_sd) ** 2 * m.residual_var)
    if isinstance(layout, PathLayout):  # a relay's residual is its latent copy's disturbance
        steep &= ~np.isin(items.names, layout.relays)
    return faults + [f"the loading of {names[j]} grows without bound" for j in steep.nonzero()[0]]


def collinear_factors(layout: Layout, m: Matrices) -> list[str]:
    """The first-order factors whose estimated correlations make one a combination of the rest."""
    k = layout.n_first_order
    if k < 2:
        return []
    cov = _total_cov(m)[:k, :k]
    if not (cov.diagonal() > 0).all() or abs(np.linalg.eigvalsh(correlations(cov))[0]) > _COLLINEAR:
        return []
    names = list(compress(layout.factors, flat_variables(cov, _COLLINEAR)))
    estimated = any(
        row.free >= 0 and row.rhs in names and row.lhs != row.rhs for row in layout.table
    )
    return names if estimated else []


def _total_cov(m: Matrices) -> Floats:
    return m.solved().factor_cov if np.count_nonzero(m.paths) else m.factor_cov


def _is_indefinite(cov: Floats) -> bool:
    is_diagonal = np.count_nonzero(cov) == np.count_nonzero(cov.diagonal())
    return not is_diagonal and np.linalg.eigvalsh(cov)[0] < -1e-10 * cov.diagonal().max()
