"""Which integrator a model gets."""

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items
from lvmodels.likelihood.integrator import Integrator
from lvmodels.likelihood.propagation import Propagation
from lvmodels.likelihood.quadrature import Quadrature
from lvmodels.spec.matrices import Matrices

#: A grid in this many dimensions can be afforded once, and in this many at every step of a search.
MOST_ON_GRID, MOST_ON_SEARCHED_GRID = 3, 2


def integrator(items: Items, pattern: Matrices, values: Floats, most_on_grid: int) -> Integrator:
    """The exact grid where the factors are few and the items independent, and else propagation."""
    n_dimensions = n_informed(pattern)
    is_exact = pattern.residual_var == 0
    if n_dimensions > most_on_grid or len(covarying_items(pattern)) or is_exact.any():
        return Propagation(items, pattern, values)
    return Quadrature(items, n_dimensions)


def n_informed(m: Matrices) -> int:
    """How many dimensions the answers inform. Factors with items come before those without."""
    return 1 + int(np.flatnonzero(m.loadings.any(axis=0)).max(initial=0))


def covarying_items(m: Matrices) -> Ints:
    """The items whose residuals covary with another's."""
    return np.flatnonzero(np.count_nonzero(m.residual_cov, axis=1) > 1)
