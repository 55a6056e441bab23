"""The tables of a methods section beside lavaan's and semTools', in CPU time."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import lvmodels as lv
from simulations.benchmarks.peers import has_r_package, run_r
from simulations.benchmarks.timing import best_time

_TITLES = {
    "mlr": "MLR, with errors and fit indices",
    "indices": "Modification indices",
    "omega": "Omega",
    "values": "Five plausible values",
}


def measure(seed: int, only: str) -> pd.DataFrame:
    """A row per job and data set, with R's time if it is installed."""
    abilities = {f"f{d}": [f"x{3 * d + j}" for j in (1, 2, 3)] for d in range(3)}
    inputs = (
        (lv.datasets.holzinger_swineford(), abilities),
        (lv.datasets.bfi(), lv.datasets.BFI_SCALES),
    )
    rows = []
    for data, scales in inputs:
        model = lv.Model("\n".join(f"{f} =~ {' + '.join(items)}" for f, items in scales.items()))
        answers = data[list(model.items)]
        for task, job in _jobs(model, answers, seed).items():
            if only.lower() in _TITLES[task].lower():
                ours, theirs = best_time(job, clock=time.process_time)[0], np.nan
                if has_r_package("semTools"):
                    # semTools draws no plausible values for incomplete rows.
                    given = answers.dropna() if task == "values" else answers
                    theirs = run_r("paper_tables.R", given, model.syntax, task)["seconds"]
                size = "{:,} x {}".format(*answers.shape)
                rows.append((_TITLES[task], size, ours, theirs, theirs / ours))
    return pd.DataFrame(rows, columns=["job", "size", "seconds", "R", "ratio"])


def _jobs(model: lv.Model, data: pd.DataFrame, seed: int) -> dict[str, Callable[[], Any]]:
    fit = model.fit(data)

    def robust() -> tuple[pd.Series, pd.DataFrame]:
        fitted = model.fit(data, "mlr")
        return fitted.measures, fitted.covariance

    return {
        "mlr": robust,
        "indices": fit.modification_indices,
        "omega": fit.omega,
        "values": lambda: fit.plausible_values(5, seed=seed),
    }
