"""The coefficients' prior, laid out for the sampler."""

from collections.abc import Mapping, Sequence

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.moderation.basis import Basis
from lvmodels.moderation.directions import COUNTS, SIZES, Directions
from lvmodels.moderation.gibbs import Chain
from lvmodels.moderation.quadratic import Quadratic
from lvmodels.spec.layout import Layout

#: The covariate, subject and parameter of an effect whose kind is "forced" or "none" by decree.
type Forced = tuple[str, str, str]

# Each subgroup was picked from many that did not move, which makes zero that much likelier.
_PASSED_OVER = 30.0
# A bend is rarer than a line, and a subgroup's own mean is not taken for granted.
_KINDS_BY_SHAPE = {"bend": {"mean": "common", "location": "shape"}, "rule": {"mean": "common"}}


def chain(
    layout: Layout, basis: Basis, directions: Directions, forced: Mapping[Forced, str],
    quadratic: Quadratic, start: Floats,
) -> Chain:  # fmt: skip
    """A chain for the quadratic's columns. Those beyond the basis's hold rare levels at zero."""
    block_of, numbered = quadratic.blocks.block_of, dict[tuple[int, str, str, str], int]()
    classes = np.empty(start.shape, np.intp)
    shapes = basis.shapes + ["rare"] * (len(classes) - len(basis.shapes))
    for row, block, shape in zip(classes, block_of.tolist(), shapes, strict=True):
        for d, (subject, parameter, kind, _, _) in enumerate(directions.each):
            if shape in _KINDS_BY_SHAPE:
                kind = _KINDS_BY_SHAPE[shape].get(kind, kind)
            elif shape == "rare":
                kind = "none"
            else:
                kind = forced.get((basis.names[block], subject, parameter), kind)
            name = parameter.rstrip("0123456789")
            row[d] = numbered.setdefault((block, shape, name, kind), len(numbered))
    counts = np.array([COUNTS[kind] for *_, kind in numbered])
    counts[[shape == "rule" for _, shape, _, _ in numbered], 0] *= _PASSED_OVER
    rivals = [
        [f, *(directions.place(item, "location") for item in layout.indicators[f])]
        for f in range(layout.n_first_order)
    ]
    # An order that depends on the data alone, so that renaming a level changes nothing.
    evidence = np.vecdot(quadratic.gradient, quadratic.gradient)
    order = np.lexsort((-evidence, block_of, -np.bincount(block_of, evidence)[block_of]))
    return Chain(variances(directions), classes, counts, _padded(rivals), order, start.copy())


def variances(directions: Directions) -> Floats:
    """Directions x sizes."""
    return (directions.units[:, None] * SIZES) ** 2


def rule_chances(directions: Directions) -> Floats:
    """Directions x sizes: the chances for a subgroup, before any is in the model."""
    kinds = _KINDS_BY_SHAPE["rule"]
    counts = np.array([COUNTS[kinds.get(d.kind, d.kind)] for d in directions.each])
    return counts / counts.sum(axis=1, keepdims=True)


def _padded(rows: Sequence[Sequence[int | None]]) -> np.ndarray:
    kept = [[entry for entry in row if entry is not None] for row in rows]
    width = max(map(len, kept))
    return np.array([row + [-1] * (width - len(row)) for row in kept], np.intp)
