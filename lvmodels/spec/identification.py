"""Moving a solution to the origin, unit and direction that the model's fixed values choose."""

from collections.abc import Iterator, Sequence

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.parameter import Parameter

_CLEAR_LOADING = 0.25  # standardised; three standard errors from 0 with some 200 people

#: Rows with weights, and the value that their weighted sum must have.
type _Equation = tuple[list[tuple[Parameter, float]], float]


def identified(layout: Layout, groups: Sequence[Matrices]) -> list[Matrices]:
    """Equivalent matrices that meet the anchors. A group without its own follows the reference."""
    m = len(layout.factors)
    scales, shifts, anchored = np.ones((len(groups), m)), np.zeros((len(groups), m)), []
    for g, matrices in enumerate(groups):
        scale, shift = scales[g], shifts[g]
        scale[:], shift[:] = scales[0], shifts[0]
        for f in range(m):
            scale[f] = _unit(layout, g, f, matrices, scale)
        for f in reversed(range(m)):
            shift[f] = _origin(layout, g, f, matrices, scale, shift)
        moved = matrices.rescaled(shift, scale, layout.items.ordinal)
        anchored.append(_meet_fixed_thresholds(layout, g, moved))
    return anchored


def oriented(layout: Layout, theta: Floats) -> Floats:
    """The equivalent solution, if any is, in which each factor rises with its first clear item.

    The reference group decides, and the others turn to agree with it.
    """
    groups = layout.all_matrices(theta)
    origin = np.zeros(len(layout.factors))
    for f in range(len(origin)):
        if not any((m.loadings[:, f] < 0).any() or (m.paths[:, f] < 0).any() for m in groups):
            continue
        loadings = [_standardised_loadings(layout, f, m, origin + 1) for m in groups]
        consensus, signs = np.zeros(len(loadings[0])), []
        for in_group in loadings:
            signs.append(np.sign(in_group @ consensus) or _direction(in_group))
            consensus += signs[-1] * in_group
        # Groups that share loadings can only turn together.
        for turns in (signs, signs[:1] * len(signs)):
            if min(turns) > 0:
                break
            turned = [
                m.rescaled(
                    origin, np.where(np.arange(len(origin)) == f, sign, 1), layout.items.ordinal
                )
                for m, sign in zip(groups, turns, strict=True)
            ]
            candidate = layout.project(turned)
            if np.allclose(layout.read(layout.all_matrices(candidate)), layout.read(turned)):
                theta, groups = candidate, turned
                break
    return theta


def _direction(standardised: Floats) -> float:
    """The sign of the first loading that is clear, or at least half the size of the strongest."""
    sizes = np.abs(standardised)
    clear = standardised[sizes >= min(_CLEAR_LOADING, sizes.max(initial=0) / 2)]
    return -1.0 if len(clear) and clear[0] < 0 else 1.0


def _standardised_loadings(layout: Layout, f: int, m: Matrices, scale: Floats) -> Floats:
    """The loadings on factor `f` as written, each turned with any indicator that is a factor."""
    p = len(layout.items.names)
    at = [layout.position[name] + p * (name in layout.factors) for name in layout.indicators[f]]
    loadings = np.concatenate([m.loadings[:, f], m.paths[:, f] * np.sign(scale)])
    sd = np.sqrt(np.abs(m.total_variances(layout.items.link_sd)))
    return (loadings * sd[p + f] / np.maximum(sd, 1e-150))[at]


def _loading(layout: Layout, f: int, indicator: str, m: Matrices, scale: Floats) -> float:
    """A loading on factor `f`, after any indicator that is itself a factor has been rescaled."""
    i = layout.position[indicator]
    return m.paths[i, f] / scale[i] if indicator in layout.factors else m.loadings[i, f]


def _unit(layout: Layout, g: int, f: int, m: Matrices, scale: Floats) -> float:
    for rows, value in _equations(layout, g, layout.unit_anchors.get((g, f))):
        if value and all(row.key[:2] == (layout.factors[f], "=~") for row, _ in rows):
            total = sum(weight * _loading(layout, f, row.rhs, m, scale) for row, weight in rows)
            return value / (total or 1.0)
    unit = scale[f] if g else _direction(_standardised_loadings(layout, f, m, scale))
    variance = layout.unit_anchors.get((g, f))
    if variance is None or variance.value is None:
        return unit
    return np.copysign(np.sqrt(abs(m.factor_cov[f, f] / variance.value)), unit)


def _origin(layout: Layout, g: int, f: int, m: Matrices, scale: Floats, shift: Floats) -> float:
    for rows, value in _equations(layout, g, layout.origin_anchors.get((g, f))):
        if [row.key for row, _ in rows] == [(layout.factors[f], "~1", "")]:
            return m.factor_means[f] + m.paths[f] @ shift - value * scale[f]
        if all(layout.is_location(row) and row.lhs in layout.indicators[f] for row, _ in rows):
            entries = m.flat()
            total = sum(weight * entries[layout.slots(row)[0]] for row, weight in rows)
            # Thresholds fall as the origin rises, and intercepts rise with it.
            rates = [
                weight * m.loadings[layout.position[row.lhs], f] * (-1 if row.op == "|" else 1)
                for row, weight in rows
            ]
            if abs(sum(rates)) > 0.01 * sum(map(abs, rates)):
                return (value - total) / sum(rates)
    return shift[f]


def _equations(layout: Layout, g: int, anchor: Parameter | None) -> Iterator[_Equation]:
    """What may set a scale: the fixed anchor, or else constraints such as effects coding."""
    if anchor is not None and anchor.value is not None:
        yield [(anchor, 1.0)], anchor.value
    elif layout.is_constrained:
        rows = [row for row in layout.table if row.group == g]
        free = {row.free: row for row in rows}
        for row in rows:
            if row.terms and all(place in free for place, _ in row.terms):
                yield (
                    [(row, 1.0), *((free[place], -weight) for place, weight in row.terms)],
                    row.offset,
                )


def _meet_fixed_thresholds(layout: Layout, g: int, m: Matrices) -> Matrices:
    """Slide an item whole to its fixed threshold, so that the free ones stay in order."""
    for row in layout.fixed_thresholds[g]:
        j, gap = layout.position[row.lhs], np.zeros(len(m.intercepts))
        gap[j] = row.value - m.thresholds[j, int(row.rhs[1:]) - 1]
        m = m._replace(thresholds=m.thresholds + gap[:, None], intercepts=m.intercepts + gap)
    return m
