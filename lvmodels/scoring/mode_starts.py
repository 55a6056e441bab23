"""Nearly each person's mode, from a table of the items' derivatives that all people share."""

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items
from lvmodels.likelihood import mixture
from lvmodels.likelihood.cells import information_and_skew
from lvmodels.likelihood.form import Form

_STRIDE, _STRIDES = 0.5, 6
_MOST_HALVINGS = 7
_PEOPLE_PER_NODE = 32  # of a stride
_TINY = 1e-300  # keeps a dimension without answers at 0


def start_of_modes(items: Items, form: Form, values: Floats, method: str) -> Floats:
    """Where `Evidence.mode` should start: 0, or nearly the mode if a table can find it.

    If each item is ordinal and informs one dimension, each dimension has its own equation. Warm's
    can have several roots, so the search strides uphill from 0 to the first, and then bisects.
    """
    slopes = form.slopes
    n, r = len(values), slopes.shape[1]
    start = np.zeros((n, r))
    if not items.all_ordinal or (np.count_nonzero(slopes, axis=1) > 1).any():
        return start
    steps = _steps(n, method)
    origin, spacing = sum(steps) + 1, _STRIDE / steps[0]
    nodes = spacing * np.arange(-origin, origin + 1)
    table = form.table(items, np.tile(nodes, (r, 1)))
    by_row = table.slope, *(part[items.row_item] for part in information_and_skew(table))
    # A missing answer reads a last row, of zeros.
    slope, information, skew = (np.append(part, 0 * nodes) for part in by_row)
    dimension = np.abs(slopes).argmax(axis=1)

    def gradient(first_cells: Ints, at: Ints) -> Floats:
        cells = first_cells + (at if r == 1 else at[:, dimension])

        def summed(by_cell: Floats, power: int) -> Floats:
            return by_cell.take(cells) @ slopes**power

        if method == "wle":
            return summed(slope, 1) + 0.5 * summed(skew, 3) / (summed(information, 2) + _TINY)
        return summed(slope, 1) - nodes[at] if method == "map" else summed(slope, 1)

    for rows in mixture.blocks(n, len(slopes)):
        design = mixture.Design.of(items, values[rows])
        first_cells = np.where(design.amounts, design.rows, len(items.row_item)).astype(np.intp)
        first_cells *= len(nodes)
        at = np.full(start[rows].shape, origin)
        for step in steps:
            at += step * np.sign(gradient(first_cells, at)).astype(np.intp)
        here = gradient(first_cells, at)
        beyond = gradient(first_cells, at + np.sign(here).astype(np.intp))
        start[rows] = nodes[at] + spacing * here / (np.abs(here) + np.abs(beyond) + _TINY)
    return start


def _steps(n_people: int, method: str) -> list[int]:
    """The strides and then their halves, counted in the table's nodes.

    Few people repay no fine table. WLE always bisects some way, so that the root that a person
    gets does not depend on how many others are scored.
    """
    worthwhile = (n_people // _PEOPLE_PER_NODE).bit_length() - 1
    halvings = min(max(worthwhile, 4 if method == "wle" else 0), _MOST_HALVINGS)
    return [2**halvings] * _STRIDES + [2**power for power in reversed(range(halvings))]
