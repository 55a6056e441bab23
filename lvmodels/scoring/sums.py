"""Sum scores: their distribution given the trait (Lord and Wingersky, 1984), and the reverse."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats
from lvmodels.errors import FitWarning
from lvmodels.scoring.calibration import Calibration
from lvmodels.scoring.priors import Prior
from lvmodels.scoring.scales import Scale, scales

_COLUMNS = pd.Index(["score", "se", "share"])


def with_items(sums: Floats, chances: Sequence[Floats]) -> Floats:
    """Sums x nodes, after adding the category numbers of items with these categories x nodes."""
    for item in chances:
        longer = np.zeros((len(sums) + len(item) - 1, sums.shape[1]))
        for k, chance in enumerate(item):
            longer[k : k + len(sums)] += sums * chance
        sums = longer
    return sums


def without_each(sums: Floats, chances: Sequence[Floats]) -> Iterator[Floats]:
    """`with_items` of all items but the first, all but the second, and so on, by halving."""
    if len(chances) == 1:
        yield sums
        return
    first, second = chances[: len(chances) // 2], chances[len(chances) // 2 :]
    yield from without_each(with_items(sums, second), first)
    yield from without_each(with_items(sums, first), second)


def sum_score_table(calibration: Calibration, prior: Prior, within_group: bool) -> pd.DataFrame:
    """See `Fit.sum_score_table`."""
    codebook, shared = calibration.codebook, calibration.shared_prior(prior, within_group)
    is_common = shared is not None and calibration.has_invariant_items and not any(codebook.unasked)
    by_group = codebook.n_groups > 1 and not is_common
    keys, figures = [], []
    for scale in scales(calibration, shared):
        if scale.group and not by_group:
            break
        _warn_of_reversed_items(scale)
        joint = with_items(scale.prior[None], scale.chances)
        shares, x = joint.sum(axis=1), scale.grid.nodes[0]
        means = joint @ x / shares
        lowest = sum(_first_code(codebook.categories[item]) for item in scale.items.names)
        factor = calibration.factors.index(scale.factor)
        keys += [(factor, scale.group, lowest + k) for k in range(len(shares))]
        sds = np.sqrt(joint @ x**2 / shares - means**2)
        figures.append(np.column_stack([scale.mean + scale.sd * means, scale.sd * sds, shares]))
    factors, groups, sums = np.transpose(keys)
    totals, places = np.unique(sums, return_inverse=True)
    levels: dict[str, tuple[Any, Any]] = {"factor": (list(calibration.factors), factors)}
    if by_group:
        levels["group"] = list(codebook.group_labels), groups
    levels["sum"] = totals, places
    # From its codes, as `set_index` would take longer than everything else.
    index = pd.MultiIndex(
        *zip(*levels.values(), strict=True), names=list(levels), verify_integrity=False
    )
    return pd.DataFrame(np.vstack(figures), index, _COLUMNS.copy())


def _first_code(categories: Sequence[Any]) -> int:
    """Whole numbers in a row are summed as they are; other answers count from 0."""
    first = categories[0]
    if isinstance(first, str) or first % 1:
        return 0
    return int(first) if list(categories) == [first + k for k in range(len(categories))] else 0


def _warn_of_reversed_items(scale: Scale) -> None:
    falls = scale.form.slopes[:, 0] < 0
    if falls.any() and not falls.all():
        warnings.warn(
            f"{', '.join(np.array(scale.items.names)[falls])} fall(s) as {scale.factor} rises, and "
            "the table is for sums of the answers as coded. Reverse such items and fit again.",
            FitWarning,
            stacklevel=4,
        )
