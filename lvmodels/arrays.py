"""Array type names, and the decorator of the loops that are as large as the data."""

import numba
import numpy as np
from numpy.typing import NDArray

from lvmodels.caches import harden_numba

harden_numba()

type Floats = NDArray[np.float64]
type Ints = NDArray[np.integer]
type Mask = NDArray[np.bool_]

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp"}
)
# For loops that only ever see finite numbers, whose maxima can then vectorise too.
finite_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
