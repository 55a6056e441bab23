"""Log-likelihoods of people whose linear predictors are lines of their own in the sites.

An answer's log-probability depends on the person through the predictor alone. So each table row is
evaluated once, as a *curve* on equally spaced *knots*, and people read it by cubic interpolation.
That is exact for numeric items, and errs by about 1e-5 for ordinal ones.
"""

import math

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask, finite_kernel, kernel

_SPACING_IN_SDS = 0.15  # of the narrowest likelihood that one answer can give
_MOST_KNOTS = 1024
_SPARE_KNOTS = 6  # a cubic reads a knot beyond each end of its interval
_NEGLIGIBLE = 1e-7  # share of a posterior, which adds nothing to a gradient
#: Powers x knots: the cubic through four knots, in the distance from the second.
_CUBIC = np.linalg.inv(np.vander(np.arange(-1.0, 3), increasing=True))


@kernel
def knots(
    slopes: Floats, offsets: Floats, nodes: Floats, information: Floats, ordinal: Mask
) -> Floats:
    """Items x knots that cover everyone's predictors. The lines are people x items."""
    p = len(ordinal)
    low, high, spacings, needed = np.full(p, np.inf), np.full(p, -np.inf), np.empty(p), 1.0
    for i in range(len(slopes)):
        for j in range(p):
            for node in (nodes[0], nodes[-1]):
                predictor = slopes[i, j] * node + offsets[i, j]
                low[j], high[j] = min(low[j], predictor), max(high[j], predictor)
    if not math.isfinite(slopes.sum() + offsets.sum() + nodes.sum() + high.sum() - low.sum()):
        return np.full((p, _SPARE_KNOTS), np.nan)
    for j in range(p):
        spacings[j] = _SPACING_IN_SDS / math.sqrt(information[j])
        needed = max(needed, ordinal[j] * (high[j] - low[j]) / spacings[j])
    count = math.ceil(min(needed, _MOST_KNOTS))
    places = np.empty((p, count + _SPARE_KNOTS))
    for j in range(p):
        spacing = max(spacings[j], (high[j] - low[j]) / count)
        for k in range(places.shape[1]):  # whole multiples, which stay put as the lines move
            places[j, k] = (np.floor(low[j] / spacing) + k - 2) * spacing
    return places


@kernel
def along_lines(
    curves: Floats, slopes: Floats, offsets: Floats, knots: Floats, nodes: Floats, rows: Ints,
    amounts: Floats, items: Ints, sites: Ints,
) -> tuple[Floats, Ints, Floats, Ints]:  # fmt: skip
    """A table with a row for each person and site, and the design and sites that select from it.

    `items` and `sites` are those of the given design's columns.
    """
    n, n_sites = len(rows), int(sites.max()) + 1
    table, cubics = np.zeros((n * n_sites, len(nodes))), _cubics(curves)
    if not math.isfinite(cubics.sum()):
        table.fill(np.nan)
    else:
        for i in range(n):
            for c, j in enumerate(items):
                if amounts[i, c]:
                    slope, start = _in_knots(slopes[i, j], offsets[i, j], knots[j])
                    sums = table[i * n_sites + sites[c]]
                    _add_line(cubics[rows[i, c]], slope, start, nodes, amounts[i, c], sums)
    places = np.arange(n * n_sites).astype(np.uint32)
    return table, places.reshape(n, n_sites), np.ones((n, n_sites)), places[:n_sites].copy()


@kernel
def line_gradients(
    by_table: Floats, curves: Floats, slopes: Floats, offsets: Floats, knots: Floats,
    nodes: Floats, rows: Ints, amounts: Floats, items: Ints, sites: Ints,
) -> tuple[Floats, Floats, Floats]:  # fmt: skip
    """From a gradient in the table of `along_lines`, those in the curves, slopes and offsets."""
    n_sites, cubics = int(sites.max()) + 1, _cubics(curves)
    by_cubic, by_curve = np.zeros(cubics.shape), np.zeros(curves.shape)
    by_slope, by_offset = np.zeros(slopes.shape), np.zeros(slopes.shape)
    first = last = 0
    for i in range(len(rows) if math.isfinite(cubics.sum()) else 0):
        for c, j in enumerate(items):
            shares, row, amount = by_table[i * n_sites + sites[c]], rows[i, c], amounts[i, c]
            if c == 0 or sites[c] != sites[c - 1]:
                first, last = _support(shares)
            slope, start = _in_knots(slopes[i, j], offsets[i, j], knots[j])
            level = tilt = 0.0
            for q in range(first, last if amount else first):
                k, t = _interval(slope * nodes[q] + start, cubics.shape[1])
                weight = amount * shares[q]
                rise = cubics[row, k, 1] + t * (2 * cubics[row, k, 2] + 3 * t * cubics[row, k, 3])
                level, tilt = level + weight * rise, tilt + weight * rise * nodes[q]
                for power in range(4):
                    by_cubic[row, k, power] += weight
                    weight *= t
            by_slope[i, j] += tilt / (knots[j, 1] - knots[j, 0])
            by_offset[i, j] += level / (knots[j, 1] - knots[j, 0])
    for row, k, power in np.ndindex(cubics.shape):
        for at in range(4):
            by_curve[row, k + at] += _CUBIC[power, at] * by_cubic[row, k, power]
    return by_curve, by_slope, by_offset


@kernel
def _cubics(curves: Floats) -> Floats:
    """Rows x intervals x powers. The first interval begins at the second knot."""
    cubics = np.zeros((len(curves), curves.shape[1] - 3, 4))
    for row, k, power in np.ndindex(cubics.shape):
        for at in range(4):
            cubics[row, k, power] += _CUBIC[power, at] * curves[row, k + at]
    return cubics


@finite_kernel
def _add_line(
    cubics: Floats, slope: float, start: float, nodes: Floats, amount: float, sums: Floats
) -> None:
    for q in range(len(nodes)):
        k, t = _interval(slope * nodes[q] + start, len(cubics))
        value = cubics[k, 0] + t * (cubics[k, 1] + t * (cubics[k, 2] + t * cubics[k, 3]))
        sums[q] += amount * value


@kernel
def _in_knots(slope: float, offset: float, knots: Floats) -> tuple[float, float]:
    """A line, counted in intervals from the first."""
    spacing = knots[1] - knots[0]
    return slope / spacing, (offset - knots[1]) / spacing


@finite_kernel
def _interval(place: float, count: int) -> tuple[np.uint32, float]:
    k = min(np.uint32(np.int32(place)), np.uint32(count - 1))  # rounding must not leave the array
    return k, place - np.int32(k)


@kernel
def _support(shares: Floats) -> tuple[int, int]:
    """The run of nodes outside which the shares are negligible."""
    first, last, least = 0, len(shares), _NEGLIGIBLE * abs(shares.sum())
    while first < last and abs(shares[first]) <= least:
        first += 1
    while first < last and abs(shares[last - 1]) <= least:
        last -= 1
    return first, last
