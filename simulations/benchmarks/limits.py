"""Each limit at a tenth of it and in full: the time and memory, beside the job's growth."""

import io
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stdout
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from lvmodels.errors import LVError
from simulations.benchmarks.limit_cases import CASES
from simulations.memory import peak_bytes

_ADDRESS_SPACE, _MOST_MEGABYTES = 8 * 2**30, 2000
_MOST_EXCESS = 1.5  # of the growth in time or memory over the job's

type _Row = dict[str, object]


def measure(seed: int, only: str) -> pd.DataFrame:
    """A row per case, each from a process of its own. `only` may name several, with commas."""
    rows = []
    for title in CASES:
        if any(word.strip().lower() in title.lower() for word in only.split(",")):
            with ProcessPoolExecutor(1, get_context("spawn"), _cap_memory) as fresh:
                try:
                    row = fresh.submit(sweep, title, seed).result()
                except (MemoryError, BrokenProcessPool, LVError, SystemExit) as error:
                    row = {"verdict": f"failed: {error!r}"}
            rows.append({"job": title, "limit": CASES[title].limit} | row)
            print(
                *(f"{name}: {value}" for name, value in rows[-1].items()), sep=", ", file=sys.stderr
            )
    return pd.DataFrame(rows)


def sweep(title: str, seed: int) -> _Row:
    """Times are the processor's, and memory is the whole process's peak."""
    limit, power, _ = CASES[title]
    _seconds(title, limit // 10, seed)  # loads whatever the job needs
    small, small_megabytes = _seconds(title, limit // 10, seed), peak_bytes() / 1e6
    large, megabytes = _seconds(title, limit, seed), peak_bytes() / 1e6
    growth = max(large / small, megabytes / small_megabytes)
    faults = {
        "too large": megabytes > _MOST_MEGABYTES,
        "too steep": growth > _MOST_EXCESS * 10**power,
    }
    return {
        "seconds_at_tenth": round(small, 1),
        "seconds": round(large, 1),
        "time_ratio": round(large / small, 1),
        "job_ratio": 10**power,
        "megabytes_at_tenth": round(small_megabytes),
        "megabytes": round(megabytes),
        "verdict": " and ".join(fault for fault, holds in faults.items() if holds) or "ok",
    }


def _seconds(title: str, size: int, seed: int) -> float:
    job = CASES[title].build(size, np.random.default_rng(seed))
    with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        began = time.process_time()
        job.run(Path(folder))
        return time.process_time() - began


def _cap_memory() -> None:
    if sys.platform == "linux":  # other systems do not enforce such a cap
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_SPACE, _ADDRESS_SPACE))
