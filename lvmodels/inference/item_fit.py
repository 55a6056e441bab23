"""Orlando and Thissen's (2000) S-X2, as Kang and Chen (2008) extend it to ordinal items."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lvmodels.arrays import Floats, Ints
from lvmodels.inference.adjusting import adjusted
from lvmodels.inference.estimates import Estimates
from lvmodels.scoring.scales import Scale, scales
from lvmodels.scoring.sums import without_each

_LEAST_EXPECTED = 1.0

#: Observed and expected counts, by category or by run of categories.
type _Counts = tuple[list[float], list[float]]


def item_fit(fit: Estimates, complete_only: bool) -> pd.DataFrame:
    """See `Fit.item_fit`."""
    fit.model.refuse_regressions("item_fit")
    sample, names = fit.problem.sample, fit.problem.codebook.names
    totals = np.zeros((len(names), 3))  # people, the statistic, and its free cells
    for scale in scales(fit.calibration):
        values = sample.values[:, scale.columns]
        given = ~np.isnan(values)
        rows = (sample.group == scale.group) & (given.all(1) if complete_only else given.any(1))
        totals[scale.columns, 0] += rows.sum()
        tables = _tables(scale, _completed(scale, values[rows]), sample.weights[rows])
        for j, (observed, expected) in zip(scale.columns, tables, strict=True):
            for seen, due in _merged(observed, expected):
                misfit = sum((o - e) ** 2 / e for o, e in zip(seen, due, strict=True))
                totals[j, 1:] += misfit, len(due) - 1
    places: dict[str, set[int]] = defaultdict(set)
    for row in fit.problem.layout.table:
        places[row.subject].update(place for place, _ in row.slopes)
    ordinal = sample.items.ordinal
    items = pd.Index(names, name="item")[ordinal]
    n, statistic, cells = totals[ordinal].T
    df = np.maximum(cells - [len(places[item]) for item in items], 0)
    tested_df = np.where(df > 0, df, np.nan)
    pvalue = np.where(sample.is_complex, np.nan, chdtrc(tested_df, statistic))
    columns = {
        "n": n.astype(int),
        "s_x2": np.where(cells > 0, statistic, np.nan),
        "df": df.astype(int),
        "rmsea": np.sqrt(np.maximum(statistic / tested_df - 1, 0) / np.maximum(n - 1, 1)),
        "pvalue": pvalue,
        "pvalue_adjusted": adjusted(pvalue, "holm"),
    }
    return pd.DataFrame(columns, items)


def _completed(scale: Scale, values: Floats) -> Ints:
    """The answers, with gaps drawn from the model given each person's other answers.

    Under skip logic those without gaps are a selection, whereas completed rows follow the model.
    """
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(np.isnan(values).any(axis=1))
    rows = rows[np.lexsort(values[rows].T)]  # so that the rows' order does not matter
    completed = np.nan_to_num(values).astype(np.intp)

    def drawn(chances: Floats) -> Ints:
        return (chances[:, :-1].cumsum(axis=1) < rng.random((len(chances), 1))).sum(axis=1)

    if len(rows):
        nodes = drawn(scale.posterior(values[rows]))
        for j, gaps in enumerate(np.isnan(values[rows]).T):
            completed[rows[gaps], j] = drawn(scale.chances[j].T[nodes[gaps]])
    return completed


def _tables(scale: Scale, values: Ints, weights: Floats) -> Iterator[tuple[Floats, Floats]]:
    """By item, sum scores x categories: the observed counts, and those expected of the sums."""
    sums = values.sum(axis=1)
    rests = without_each(scale.prior[None], scale.chances)
    for answers, chances, rest in zip(values.T, scale.chances, rests, strict=True):
        joint = np.zeros((len(rest) + len(chances) - 1, len(chances)))
        for k, by_rest in enumerate(chances @ rest.T):
            joint[k : k + len(rest), k] = by_rest
        observed = np.bincount(sums * len(chances) + answers, weights, joint.size)
        observed = observed.reshape(joint.shape)
        yield observed, joint * (observed.sum(axis=1) / (joint.sum(axis=1) + 1e-300))[:, None]


def _merged(observed: Floats, expected: Floats) -> list[_Counts]:
    """Runs of sum scores, in each of which every cell is expected at least once.

    The least and greatest sums settle the answer. Those near them rule out some answers, and join
    the first sum that does not.
    """
    n_sums, n_categories = observed.shape
    starts = [1, *range(n_categories, n_sums - n_categories + 1)]
    if n_sums < 3:
        return []
    counts = np.add.reduceat(np.stack([observed, expected], axis=1)[:-1], starts)
    runs: list[Floats] = []
    pending = np.zeros_like(counts[0])
    merged: list[_Counts] = []
    for row in counts[counts[:, 0].any(axis=1)]:
        pending = pending + row
        if cells := _cells(pending):
            runs.append(pending)
            merged.append(cells)
            pending = np.zeros_like(pending)
    if runs and pending.any():
        merged[-1] = _cells(runs[-1] + pending) or merged[-1]
    return merged


def _cells(counts: Floats) -> _Counts | None:
    """Join the rarest category to its rarer neighbour until none is rare; None if one is left."""
    seen, due = counts.tolist()
    while len(due) > 1 and min(due) < _LEAST_EXPECTED:
        rarest = due.index(min(due))
        joins_left = rarest == len(due) - 1 or (rarest and due[rarest - 1] <= due[rarest + 1])
        left = rarest - 1 if joins_left else rarest
        for row in (seen, due):
            row[left : left + 2] = [row[left] + row[left + 1]]
    return (seen, due) if len(due) > 1 else None
