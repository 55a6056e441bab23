"""Log p-values of LM statistics and of their maximum over cuts, for any number of parameters.

At the share t of the sample, the standardised process has a chi-square law, and in the time
s = log(t / (1 - t)) it is the squared length of a stationary Ornstein-Uhlenbeck process.
"""

import math

import numpy as np

from lvmodels.arrays import Floats, kernel

_CELL = 0.025
_SMALLEST_ON_LATTICE = math.log(1e-7)


@kernel
def log_chi2_tail(x: float, df: float) -> float:
    """log P(chi-square > x), which never underflows."""
    a, z = df / 2, x / 2
    if z <= 0:
        return 0.0
    log_front = a * math.log(z) - z - math.lgamma(a)
    if z < a + 1:
        term = total = 1 / a
        while term > 1e-14 * total:
            a += 1
            term *= z / a
            total += term
        return math.log1p(-min(total * math.exp(log_front), 1 - 1e-16))
    b = z + 1 - a  # Lentz's method on the continued fraction
    c, d, fraction = 1e300, 1 / b, 1 / b
    for i in range(1, 10_000):
        b += 2
        d, c = 1 / (b - i * (i - a) * d), b - i * (i - a) / c
        fraction *= d * c
        if abs(d * c - 1) < 1e-12:
            break
    return log_front + math.log(fraction)


@kernel
def leverage_excess(n: float, rank: float, sum_of_squares: float) -> float:
    """How uneven a hat matrix's diagonal is: Box and Watson's C, 0 for normal data."""
    expected = (n - 1) * rank * (rank + 2) / (n * (n + 1))
    return n * (n - 1) * (n + 1) / (rank * (n - 1 - rank) * (n - 3)) * (sum_of_squares - expected)


@kernel
def permutation_moments(n: float, k: float, q: float, excesses: float) -> tuple[float, float]:
    """The exact mean and variance of LM over shuffles of a covariate with q contrasts (Mardia)."""
    normal = 2 * k * q * (n - 1 - k) * (n - 1 - q) / ((n - 1) ** 2 * (n + 1) * (n - 2))
    inflation = max(1 + (n - 3) * excesses / (2 * n * (n - 1)), 0.05)
    return n * k * q / (n - 1), n * n * normal * inflation


@kernel
def as_chi2(statistic: float, mean: float, variance: float, bound: float, df: float) -> float:
    """The chi-square value as extreme as a statistic that is Beta on (0, bound).

    The statistic is bounded by the sample size, which is why chi-square is too lenient for it.
    """
    share = mean / bound
    size = share * (1 - share) * bound * bound / variance - 1
    rest = (1 - share) * size - 0.5
    if not rest > 0.5:  # next to no variance is left: a handful of people, or of clusters
        return min(statistic * df / mean, df)
    # -log(1 - Beta) is very nearly a scaled chi-square; Wilson and Hilferty then change its df.
    log_mean, log_variance = math.log((size - 0.5) / rest), 1 / rest - 1 / (size - 0.5)
    own_df = 2 * log_mean**2 / log_variance
    ratio = -math.log(max(1 - statistic / bound, 1e-300)) / log_mean
    deviate = (ratio ** (1 / 3) - 1 + 2 / (9 * own_df)) * math.sqrt(own_df / df)
    return df * max(1 - 2 / (9 * df) + deviate, 0.0) ** 3


@kernel
def log_maximum_tail(x: float, df: float, times: Floats) -> float:
    """log P(the process exceeds x at one of the times), by Siegmund's count of upcrossings.

    It takes microseconds and is within a few percent in the tail, where decisions fall.
    """
    log_tail = log_chi2_tail(x, df)
    if len(times) == 1 or x <= 0:
        return log_tail
    log_density = math.log(2) + (df / 2) * math.log(x / 2) - x / 2 - math.lgamma(df / 2)
    hazard = math.exp(log_density - log_tail) / math.sqrt(x)  # of the process's length
    visits = 1.0
    for i in range(1, len(times)):
        half = hazard * math.sqrt(times[i] - times[i - 1]) / 2
        below = 0.5 * math.erfc(-half / math.sqrt(2))
        density = math.exp(-0.5 * half * half) / math.sqrt(2 * math.pi)
        visits += 2 * half * (below - 0.5) / (half * below + density)
    if log_tail < -30:
        return log_tail + math.log(visits)
    return math.log(-math.expm1(visits * math.log1p(-min(math.exp(log_tail), 1 - 1e-16))))


def precise_log_maximum_tail(x: float, df: float, times: Floats) -> float:
    """The same probability by recursion over the times, except in the far tail."""
    approximate = log_maximum_tail(x, df, times)
    if len(times) == 1 or x <= 0 or not _SMALLEST_ON_LATTICE < approximate < -1e-9:
        return approximate
    return math.log(_crossing_on_lattice(x, df, times))


@kernel
def _crossing_on_lattice(x: float, df: float, times: Floats) -> float:
    """Walk the law of the process's length through time, removing what lies above x at each cut."""
    edge = math.sqrt(x)
    floor = max(min(math.sqrt(df), edge) - 4.0, 0.0)
    inside = math.ceil((edge - floor) / _CELL)
    cell = (edge - floor) / inside
    size = inside + int((max(math.sqrt(df), edge) + 3.0 - edge) / cell)
    length = floor + (np.arange(size) + 0.5) * cell
    log_mass = (df - 1) * np.log(length) - length**2 / 2
    mass = np.exp(log_mass - log_mass.max())
    mass /= mass.sum()
    up = 1 / (1 + np.exp(log_mass[:-1] - log_mass[1:]))  # these rates keep the law stationary
    flow, crossed, clock = np.zeros(size + 1), 0.0, times[0]
    for time in times:
        n_steps = math.ceil((time - clock) / (0.6 * cell * cell))
        for _ in range(n_steps):
            pace = (time - clock) / (n_steps * cell * cell)
            for i in range(size - 1):
                flow[i + 1] = pace * (up[i] * mass[i] - (1 - up[i]) * mass[i + 1])
            for i in range(size):
                mass[i] += flow[i] - flow[i + 1]
        crossed += mass[inside:].sum()
        mass[inside:], clock = 0.0, time
    return min(crossed, 1.0)
