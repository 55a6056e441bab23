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
_NEGLIGIBLE = 1e-5  # share of a posterior, which adds nothing to a gradient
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
    if math.isfinite(cubics.sum()):
        _add_lines(cubics, slopes, offsets, knots, nodes, rows, amounts, items, sites, table)
    else:
        table.fill(np.nan)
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
    first = last = np.uint32(0)
    for i in range(len(rows) if math.isfinite(cubics.sum()) else 0):
        for c in range(len(items)):
            j, row, amount = np.uint32(items[c]), rows[i, c], amounts[i, c]
            place = np.uint64(i * n_sites + sites[c])
            if c == 0 or sites[c] != sites[c - 1]:
                first, last = _support(by_table[place])
            density = 1 / (knots[j, 1] - knots[j, 0])
            slope, start = slopes[i, j] * density, (offsets[i, j] - knots[j, 1]) * density
            level = tilt = 0.0
            for q in range(first, last if amount else first):
                k, t = _interval(slope * nodes[q] + start)
                k = min(k, np.uint64(cubics.shape[1] - 1))
                weight = amount * by_table[place, q]
                rise = cubics[row, k, 1] + t * (2 * cubics[row, k, 2] + 3 * t * cubics[row, k, 3])
                level, tilt = level + weight * rise, tilt + weight * rise * nodes[q]
                for power in range(4):
                    by_cubic[row, k, power] += weight
                    weight *= t
            by_slope[i, j] += tilt * density
            by_offset[i, j] += level * density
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
def _add_lines(
    cubics: Floats, slopes: Floats, offsets: Floats, knots: Floats, nodes: Floats, rows: Ints,
    amounts: Floats, items: Ints, sites: Ints, table: Floats,
) -> None:  # fmt: skip
    """Without views of the arrays, whose reference counts would cost more than the sums."""
    n_sites, n_intervals = len(table) // max(len(rows), 1), np.uint64(cubics.shape[1])
    for i in range(len(rows)):
        for c in range(len(items)):
            j, row, amount = np.uint32(items[c]), rows[i, c], amounts[i, c]
            place, density = np.uint64(i * n_sites + sites[c]), 1 / (knots[j, 1] - knots[j, 0])
            slope, start = slopes[i, j] * density, (offsets[i, j] - knots[j, 1]) * density
            for q in range(len(nodes) if amount else 0):
                k, t = _interval(slope * nodes[q] + start)
                if k >= n_intervals:  # this guard also keeps LLVM from using slow gathers
                    break
                value = cubics[row, k, 1] + t * (cubics[row, k, 2] + t * cubics[row, k, 3])
                table[place, q] += amount * (cubics[row, k, 0] + t * value)


@finite_kernel
def _interval(place: float) -> tuple[np.uint64, float]:
    return np.uint64(np.int64(place)), place - np.floor(place)


@kernel
def _support(shares: Floats) -> tuple[np.uint32, np.uint32]:
    """The run of nodes outside which the shares are negligible."""
    first, last, least = 0, len(shares), _NEGLIGIBLE * abs(shares.sum())
    while first < last and abs(shares[first]) <= least:
        first += 1
    while first < last and abs(shares[last - 1]) <= least:
        last -= 1
    return np.uint32(first), np.uint32(last)
