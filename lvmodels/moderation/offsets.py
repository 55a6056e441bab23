"""The parameter map of a moderated model: a standard form, moved by each person's offsets."""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from lvmodels import symbolic as pt
from lvmodels.arrays import Floats
from lvmodels.data.items import Items
from lvmodels.graphs.compiled import pullback
from lvmodels.graphs.functions import ArrayFunction


class Offsets(NamedTuple):
    """How people differ from the model. Every part has people on its first axis."""

    mean: Any  # by factor, in its SDs
    log_sd: Any  # by factor
    location: Any  # by item, in its residual's scale
    log_slope: Any  # by item; only models saved in format 2 move it
    log_noise: Any  # by item: a numeric one's residual SD
    stretch: Any  # items x thresholds: the log of the gap below each
    slope: Any  # by item: added to it, in its residual's scale

    @classmethod
    def of(cls, flat: np.ndarray, items: Items) -> Offsets:
        """Views of a people x offsets array."""
        p = len(items.names)
        n_factors = (flat.shape[1] - p * (4 + items.n_cuts)) // 2
        ends = list(accumulate([0, n_factors, n_factors, p, p, p, p * items.n_cuts, p]))
        parts = cls(*(flat[:, start:end] for start, end in pairwise(ends)))
        return parts._replace(stretch=parts.stretch.reshape(len(flat), p, items.n_cuts))

    @staticmethod
    def width(items: Items, n_factors: int) -> int:
        """How many offsets a person has."""
        return 2 * n_factors + len(items.names) * (4 + items.n_cuts)

    def flat(self) -> Floats:
        """People x offsets."""
        return np.hstack([part.reshape(len(part), -1) for part in self])


class Ladders(NamedTuple):
    """The constants that turn cuts into gaps and back."""

    differences: Any  # thresholds x thresholds
    sums: Any  # thresholds x thresholds
    in_logs: Any  # items x thresholds: 1 at gaps that must stay positive
    plain: Any  # items x thresholds: 1 at the other gaps
    shares: Any  # items x thresholds: each one's weight in the item's centre

    @classmethod
    def of(cls, items: Items) -> Ladders:
        """Those of these items."""
        k, has_gap = items.n_cuts, items.has_cut & (np.arange(items.n_cuts) > 0)
        ordered = items.cumulative[:, None]
        shares = items.has_cut / np.maximum(items.has_cut.sum(axis=1, keepdims=True), 1)
        differences, sums = np.eye(k) - np.eye(k, k=1), np.triu(np.ones((k, k)))
        return cls(differences, sums, 1.0 * (has_gap & ordered), 1.0 * (has_gap & ~ordered), shares)


def moved(slopes: Any, cuts: Any, by: Offsets, ladders: Ladders, xp: Any = np) -> tuple[Any, Any]:
    """People's slopes and cuts, with the trait's offsets given by item; `xp` is NumPy or PyTensor.

    Slopes turn about the trait's overall mean, and gaps widen about the item's centre.
    """
    slopes = (slopes + by.slope) * xp.exp(by.log_slope)
    widening = cuts @ ladders.differences * ladders.in_logs * xp.expm1(by.stretch)
    raised = (widening + ladders.plain * by.stretch) @ ladders.sums
    shift = (raised * ladders.shares).sum(axis=2) + by.location + slopes * by.mean
    precision = xp.exp(-by.log_noise)
    cuts = (cuts + raised - shift[:, :, None]) * precision[:, :, None]
    return slopes * xp.exp(by.log_sd) * precision, cuts


def _moved_backwards() -> tuple[list, list]:
    """From `moved`'s arguments and a gradient in its results, that in slopes, cuts and offsets."""
    slopes, by_slope, cuts, by_cut = pt.dmatrix(), pt.dmatrix(), pt.dtensor3(), pt.dtensor3()
    by = Offsets(*(pt.dmatrix() for _ in Offsets._fields))._replace(stretch=pt.dtensor3())
    ladders = Ladders(*(pt.dmatrix() for _ in Ladders._fields))
    outputs = list(moved(slopes, cuts, by, ladders, pt))
    gradients = pullback(outputs, [slopes, cuts, *by], [by_slope, by_cut])
    return [slopes, cuts, *by, *ladders, by_slope, by_cut], gradients


moved_pullback = ArrayFunction(_moved_backwards)
