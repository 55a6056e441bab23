"""Moving a solution to the origin, unit and direction that the model's fixed values choose."""

from collections.abc import Sequence

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices


def identified(layout: Layout, groups: Sequence[Matrices]) -> list[Matrices]:
    """Equivalent matrices that meet the anchors. A group without its own follows the reference."""
    m = len(layout.factors)
    scales, shifts, found = np.ones((len(groups), m)), np.zeros((len(groups), m)), []
    for g, matrices in enumerate(groups):
        scale, shift = scales[g], shifts[g]
        scale[:], shift[:] = scales[0], shifts[0]
        for f in range(m):
            scale[f] = _unit(layout, g, f, matrices, scale)
        for f in reversed(range(m)):
            shift[f] = _origin(layout, g, f, matrices, scale, shift)
        moved = matrices.rescaled(shift, scale, layout.items.ordinal)
        found.append(_meet_fixed_thresholds(layout, g, moved))
    return found


def oriented(layout: Layout, theta: Floats) -> Floats:
    """The equivalent solution in which each factor rises with its first indicator, if any is."""
    groups = layout.all_matrices(theta)
    origin = np.zeros(len(layout.factors))
    for f in range(len(origin)):
        reversed_in = [_first_loading(layout, f, matrices, origin + 1) < 0 for matrices in groups]
        if any(reversed_in):
            flip = np.where(np.arange(len(origin)) == f, -1.0, 1.0)
            flipped = [
                matrices.rescaled(origin, flip, layout.items.ordinal) if backward else matrices
                for matrices, backward in zip(groups, reversed_in, strict=True)
            ]
            candidate = layout.project(flipped)
            if np.allclose(layout.read(layout.all_matrices(candidate)), layout.read(flipped)):
                theta, groups = candidate, flipped
    return theta


def _loading(layout: Layout, f: int, indicator: str, matrices: Matrices, scale: Floats) -> float:
    """A loading on factor `f`, after any indicator that is itself a factor has been rescaled."""
    i = layout.position[indicator]
    return (
        matrices.paths[i, f] / scale[i] if indicator in layout.factors else matrices.loadings[i, f]
    )


def _first_loading(layout: Layout, f: int, matrices: Matrices, scale: Floats) -> float:
    loadings = (_loading(layout, f, name, matrices, scale) for name in layout.indicators[f])
    return next(filter(None, loadings), 1.0)


def _unit(layout: Layout, g: int, f: int, matrices: Matrices, scale: Floats) -> float:
    row = layout.unit_anchors.get((g, f))
    if row is None or row.value is None:
        return scale[f] if g else np.sign(_first_loading(layout, f, matrices, scale))
    if row.op == "=~":
        return row.value / (_loading(layout, f, row.rhs, matrices, scale) or 1.0)
    direction = _first_loading(layout, f, matrices, scale)
    return np.copysign(np.sqrt(abs(matrices.factor_cov[f, f] / row.value)), direction)


def _origin(layout: Layout, g: int, f: int, m: Matrices, scale: Floats, shift: Floats) -> float:
    row = layout.origin_anchors.get((g, f))
    if row is None or row.value is None:
        return shift[f]
    if row.lhs in layout.factors:
        return m.factor_means[f] + m.paths[f] @ shift - row.value * scale[f]
    j = layout.position[row.lhs]
    if row.op == "|":
        return (m.thresholds[j, int(row.rhs[1:]) - 1] - row.value) / (m.loadings[j, f] or 1.0)
    return (row.value - m.intercepts[j]) / (m.loadings[j, f] or 1.0)


def _meet_fixed_thresholds(layout: Layout, g: int, m: Matrices) -> Matrices:
    """Slide an item whole to its fixed threshold, so that the free ones stay in order."""
    for row in layout.fixed_thresholds[g]:
        j, gap = layout.position[row.lhs], np.zeros(len(m.intercepts))
        gap[j] = row.value - m.thresholds[j, int(row.rhs[1:]) - 1]
        m = m._replace(thresholds=m.thresholds + gap[:, None], intercepts=m.intercepts + gap)
    return m
