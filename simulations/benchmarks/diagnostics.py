"""Item fit and the invariance ladders beside mirt and semTools, on a small and a large survey."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import lvmodels as lv
from simulations.benchmarks.jobs import Answer, Job

_SIZES = {"small": (1000, 6), "large": (10_000, 20)}
#: By `Fit`'s method: a title, and the column that is compared.
_TABLES = {
    "item_fit": ("S-X2", "s_x2"),
    "local_dependence": ("local dependence", "x2"),
    "person_fit": ("person fit", "lz"),
    "sum_score_table": ("sum score table", "score"),
}


def jobs(seed: int) -> Iterator[Job]:
    """Each is judged by how far its figures lie from ours."""
    for size, (n, p) in _SIZES.items():
        rng = np.random.default_rng([seed, n])
        latent = rng.uniform(0.8, 1.4, p) * rng.normal(size=(n, 1)) + rng.normal(size=(n, p))
        data = pd.DataFrame(np.searchsorted([-1.5, -0.5, 0.5, 1.5], latent)).add_prefix("y")
        fit = lv.grm(list(data)).fit(data)
        for method, (title, column) in _TABLES.items():
            title = f"Item fit: {title}, {n:,} x {p}"
            read = partial(_column, column)
            yield Job(title, f"{method}.{size}", 5, data, getattr(fit, method), read, _gap, 0.05)
        syntax = f"f =~ {' + '.join(data)}"
        model = lv.Model(syntax, ordered=True, std_lv=True, group="group")
        grouped = data.assign(group=np.arange(n) % 2)
        ladder = partial(lv.invariance, model, grouped, estimator="wlsmv")
        title = f"Invariance across groups, {n:,} x {p}"
        yield Job(title, f"groups.{size}", 5, grouped, ladder, _rungs, _gap, 0.01, syntax)
        panel = data.copy()
        later = 0.6 * latent[:, p // 2 :] + rng.normal(size=(n, 1))
        panel.iloc[:, p // 2 :] = np.searchsorted([-1.5, -0.5, 0.5, 1.5], later)
        names = list(data)
        syntax = f"t1 =~ {' + '.join(names[: p // 2])}\nt2 =~ {' + '.join(names[p // 2 :])}"
        model = lv.Model(syntax, ordered=True, std_lv=True)
        ladder = partial(lv.invariance, model, panel, waves=["t1", "t2"], estimator="wlsmv")
        title = f"Invariance over time, {n:,} x {p}"
        yield Job(title, f"waves.{size}", 5, panel, ladder, _rungs, _gap, 0.01, syntax)


def _column(name: str, table: pd.DataFrame) -> Answer:
    return {"figures": table[name].to_numpy()}


def _rungs(ladder: Any) -> Answer:
    return _column("chisq_diff", ladder.table.iloc[1:])


def _gap(answer: Answer, ours: Answer) -> float:
    """The mean difference, as a share of our figures' mean size."""
    return np.abs(answer["figures"] - ours["figures"]).mean() / np.abs(ours["figures"]).mean()
