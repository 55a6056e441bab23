"""exp, log and erfc in plain arithmetic, so that loops over them vectorise, as libm's do not."""

import math

import numba
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from lvmodels.arrays import kernel_options

# Reordering would undo the order in which these keep their digits.
_inlined = numba.njit(**kernel_options | {"fastmath": {"contract"}, "forceinline": True})

_MANTISSA, _BIAS = 52, 1023  # of a float64
_ROOT_OF_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LOG_2_HIGH = float(np.float32(math.log(2)))  # short enough for its multiples to be exact
_LOG_2_LOW = -1.904654299957768e-09
_ERFC_CENTRE = 4.0


def _scaled_erfc(u: np.ndarray) -> np.ndarray:
    """exp(x^2) erfc(x) (x + centre), which is nearly flat in u = (x - centre) / (x + centre)."""
    x = _ERFC_CENTRE * (1 + u) / (1 - u)
    return erfcx(x) * (x + _ERFC_CENTRE)


# Series, from the highest power down.
_EXP = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH = tuple(1 / k for k in range(21, 0, -2))
_ERFC = tuple(Chebyshev.interpolate(_scaled_erfc, 21).convert(kind=Polynomial).coef[::-1].tolist())
_ERFC_ODD, _ERFC_EVEN = _ERFC[::2], _ERFC[1::2]  # a longer series would not be unrolled


@_inlined
def _series(coefficients: tuple[float, ...], x: float) -> float:
    total = 0.0
    for k in range(len(coefficients)):
        total = total * x + coefficients[k]
    return total


@_inlined
def exp(x: float) -> float:
    """To rounding error, but 0 below -708 and infinite above 709."""
    inside = -708.0 if x < -708.0 else 709.0 if x > 709.0 else x
    twos = np.rint(inside * (1 / math.log(2)))
    rest = inside - twos * _LOG_2_HIGH - twos * _LOG_2_LOW
    exponent = np.int64(twos if twos == twos else 0.0)
    power = np.int64((exponent + _BIAS) << _MANTISSA).view(np.float64)
    return _series(_EXP, rest) * (0.0 if x < -708.0 else math.inf if x > 709.0 else power)


@_inlined
def log(x: float) -> float:
    """To rounding error."""
    bits = np.float64(x * (2.0**64 if x < 1 else 1.0)).view(np.int64)  # which is not subnormal
    twos = (bits - _ROOT_OF_HALF) >> _MANTISSA
    near_one = np.int64(bits - (twos << _MANTISSA)).view(np.float64)
    z = (near_one - 1) / (near_one + 1)
    value = (twos - (64 if x < 1 else 0)) * math.log(2) + 2 * z * _series(_ATANH, z * z)
    at_edge = -math.inf if x == 0 else x if x > 0 else math.nan
    return value if (x > 0) & (x < math.inf) else at_edge


@_inlined
def erfc(x: float) -> float:
    """To a relative error of 1e-13, in the upper tail too."""
    inverse = 1 / (abs(x) + _ERFC_CENTRE)
    u = 1 - 2 * _ERFC_CENTRE * inverse
    tail = exp(-x * x) * inverse * (_series(_ERFC_EVEN, u * u) + u * _series(_ERFC_ODD, u * u))
    return 2 - tail if x < 0 else tail
