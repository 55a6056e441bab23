"""Array type names, and the decorator of the loops that are as large as the data."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from lvmodels.caches import harden_numba

harden_numba()

type Floats = NDArray[np.float64]
type Ints = NDArray[np.integer]
type Mask = NDArray[np.bool_]

kernel_options: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # no kernel is passed to another as a value
    # Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}
kernel = numba.njit(**kernel_options)
# For loops that only ever see finite numbers, whose maxima can then vectorise too.
finite_kernel = numba.njit(**kernel_options | {"fastmath": True})
