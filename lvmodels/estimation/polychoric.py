"""Two-step polychoric, polyserial and Pearson correlations, with each person's influence.

Each pair uses everyone who answered both items. A correlation comes with its casewise gradient,
and with that gradient's sensitivity to the items' *margins* (thresholds, or mean and SD), which
were estimated first. Sensitivities are outer products, as in Muthen (1984) and lavaan.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints, kernel
from lvmodels.data.items import Items, parameter_pool
from lvmodels.graphs import compiled

_BOUND = 0.999
_EDGE = 9.0  # stands for infinity: Phi(-9) is below the rounding of the bivariate cdf


class Correlations(NamedTuple):
    """For some pairs: estimates, people x pairs gradients, pairs x margins sensitivities."""

    rho: Floats
    gradients: Floats
    sensitivities: Floats


def polychoric(
    items: Items, values: Floats, weights: Floats, margins: Floats, pairs: Ints, start: Floats
) -> Correlations:
    """Pairs of ordinal items, from their tables."""
    size = items.n_cuts + 1
    edges = np.full((len(margins), size + 1), _EDGE)
    edges[:, 0] = -_EDGE
    edges[:, 1:-1] = np.where(items.has_cut, np.where(margins == 0, 1e-7, margins), _EDGE)
    h, k = edges[pairs[0], :, None], edges[pairs[1], None, :]
    codes = np.ascontiguousarray(np.nan_to_num(values, nan=size).astype(np.uint8).T)
    counts = _tables(codes, weights, pairs, size)[:, :size, :size]

    def cells(rho: Floats) -> tuple[Floats, ...]:
        cdf, cdf_by_h, cdf_by_k, cdf_by_rho = compiled.bivariate_cdf(h, k, rho[:, None, None])
        chance, by_rho = (np.diff(np.diff(c, axis=1), axis=2) for c in (cdf, cdf_by_rho))
        chance = np.maximum(chance, 1e-14)
        return chance, by_rho / chance, cdf_by_h, cdf_by_k

    smoothed = _without_empty_cells(items, counts, pairs)

    def slope_and_information(rho: Floats) -> tuple[Floats, Floats]:
        _, by_rho, *_ = cells(rho)
        return (smoothed * by_rho).sum(axis=(1, 2)), (smoothed * by_rho**2).sum(axis=(1, 2))

    rho = _find_maxima(slope_and_information, start)
    chance, by_rho, cdf_by_h, cdf_by_k = cells(rho)
    pull = counts * by_rho / chance
    by_first = -(np.diff(pull, axis=1) * np.diff(cdf_by_h, axis=2)[:, 1:-1]).sum(axis=2)
    by_second = -(np.diff(pull, axis=2) * np.diff(cdf_by_k, axis=1)[:, :, 1:-1]).sum(axis=1)
    sensitivities = np.zeros((len(rho), *margins.shape))
    each = np.arange(len(rho))
    sensitivities[each, pairs[0]], sensitivities[each, pairs[1]] = by_first, by_second
    gradients = _look_up(codes, pairs, np.pad(by_rho, ((0, 0), (0, 1), (0, 1)))).T
    return Correlations(rho, gradients, sensitivities.reshape(len(rho), -1))


def with_numeric(
    items: Items, values: Floats, weights: Floats, margins: Floats, pairs: Ints, start: Floats
) -> Correlations:
    """Pairs with a numeric item, which must be standardised, person by person."""
    estimates = Correlations(
        start.copy(), np.zeros((len(values), len(start))), np.zeros((len(start), margins.size + 2))
    )
    for at, pair in enumerate(pairs.T):
        a, b = sorted(pair, key=lambda j: items.ordinal[j])
        both = ~np.isnan(values[:, a] + values[:, b])
        y, other, w = values[both, a], values[both, b], weights[both]
        places = [np.full(len(y), j * items.n_cuts + c) for j in (a, b) for c in (0, 1)]
        graph = compiled.pearson_logp
        arguments: tuple = (0.0, 1.0, 0.0, 1.0, y, other)
        if items.ordinal[b]:
            places[2:] = items.row_parameters[items.first_row[b] + other.astype(int)].T
            graph = compiled.polyserial_logp
            arguments = 0.0, 1.0, *parameter_pool(margins)[places[2:]], y
        estimates.rho[at], derivatives = _casewise_maximum(graph, arguments, w, start[at])
        estimates.gradients[both, at] = derivatives[0]
        for place, by_margin in zip(places, derivatives[1:], strict=True):
            np.add.at(estimates.sensitivities[at], place, w * derivatives[0] * by_margin)
    return estimates._replace(sensitivities=estimates.sensitivities[:, :-2])


def _casewise_maximum(
    graph: compiled.Elementwise, arguments: tuple, weights: Floats, start: float
) -> tuple[float, Floats]:
    def slope_and_information(rho: Floats) -> tuple[Floats, Floats]:
        by_rho = graph(rho, *arguments)[1:2]
        return by_rho @ weights, by_rho**2 @ weights

    rho = _find_maxima(slope_and_information, np.array([start]))
    return rho[0], graph(rho, *arguments)[1:]


def _find_maxima(evaluate: Callable[[Floats], tuple[Floats, Floats]], start: Floats) -> Floats:
    """Secant steps on each correlation's slope, bisecting whenever one leaves its bracket."""
    rho = start.clip(-0.9, 0.9)
    low, high = np.full_like(rho, -_BOUND), np.full_like(rho, _BOUND)
    slope, curvature = evaluate(rho)
    for _ in range(60):
        low, high = np.where(slope > 0, rho, low), np.where(slope < 0, rho, high)
        aim = rho + slope / np.maximum(curvature, 1e-300)
        step = np.where((aim >= low) & (aim <= high), aim, (low + high) / 2) - rho
        if np.abs(step).max() < 1e-7:
            return rho + step
        rho, last = rho + step, slope
        slope, _ = evaluate(rho)
        secant = (last - slope) / np.where(step == 0, 1.0, step)
        curvature = np.where((secant > 0) & (np.abs(step) > 1e-9), secant, curvature)
    return rho


def _without_empty_cells(items: Items, counts: Floats, pairs: Ints) -> Floats:
    """Move half a person into a 2 x 2 table's empty cell, which would imply rho = 1 or -1."""
    binary = (np.array(items.n_categories)[pairs] == 2).all(axis=0)
    signs = np.array([[1, -1], [-1, 1]])
    direction = np.sign(((counts[:, :2, :2] == 0) * signs).sum(axis=(1, 2))) * binary
    smoothed = counts.copy()
    smoothed[:, :2, :2] += 0.5 * direction[:, None, None] * signs
    return smoothed.clip(0)


@kernel
def _tables(codes: Ints, weights: Floats, pairs: Ints, size: int) -> Floats:
    counts = np.zeros((pairs.shape[1], size + 1, size + 1))
    for at in range(pairs.shape[1]):
        first, second = codes[pairs[0, at]], codes[pairs[1, at]]
        for i in range(len(weights)):
            counts[at, first[i], second[i]] += weights[i]
    return counts


@kernel
def _look_up(codes: Ints, pairs: Ints, tables: Floats) -> Floats:
    looked_up = np.empty((pairs.shape[1], codes.shape[1]))
    for at in range(pairs.shape[1]):
        first, second = codes[pairs[0, at]], codes[pairs[1, at]]
        for i in range(codes.shape[1]):
            looked_up[at, i] = tables[at, first[i], second[i]]
    return looked_up
