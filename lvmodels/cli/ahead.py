"""Run as a second process, this compiles a forest's two slowest kernels before it needs them."""

from typing import Any

import numpy as np
from numba import boolean, float32, float64, int32, intp, typeof

from lvmodels.moderation import gibbs
from lvmodels.stability import scan

_F1, _F2, _F3 = float64[::1], float64[:, ::1], float64[:, :, ::1]
_I1, _I2 = intp[::1], intp[:, ::1]

#: In the order of their use, with the types that they are called with.
KERNELS: dict[Any, tuple] = {
    scan.scan_covariates: (_F2, int32[:, ::1], _I1, _I1, _F1, _I1, float64, float64, float64),
    gibbs._sweep: (
        _F2, _F3, _F3, _I1, _I1, _F1, _F1, _F2, _F2, _I2, _F2, _I2, _F2, _I2, _I1, _I1,
        boolean[::1], intp, float32[:, :, ::1], typeof(np.random.default_rng()),
    ),
}  # fmt: skip

if __name__ == "__main__":
    for kernel, signature in KERNELS.items():
        kernel.compile(signature)
