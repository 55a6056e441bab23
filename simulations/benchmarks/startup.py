"""How long a new process keeps a user waiting, with an empty cache and with a warm one."""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import pandas as pd

_FIT = "import lvmodels as lv; lv.grm(['A2', 'A3', 'A4', 'A5']).fit(lv.datasets.bfi()).scores()"
_BOTH = ["empty cache", "warm cache"]
#: Each job's arguments to Python, and its runs in turn.
_JOBS = {
    "--help": (["-m", "lvmodels", "--help"], [""]),
    "demo": (["-m", "lvmodels", "demo"], _BOTH),
    "a graded fit and its scores": (["-c", _FIT], _BOTH),
}


def measure(seed: int, only: str) -> pd.DataFrame:
    """Each job has a new cache of its own."""
    rows = []
    for job, (arguments, runs) in _JOBS.items():
        titles = [", ".join(filter(None, (job, run))) for run in runs]
        if any(only in title for title in titles):
            with TemporaryDirectory() as folder:
                rows += [{"job": title, "seconds": _seconds(arguments, folder)} for title in titles]
    return pd.DataFrame(rows)


def _seconds(arguments: list[str], folder: str) -> float:
    caches = {"NUMBA_CACHE_DIR": f"{folder}/numba", "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
    command, began = [sys.executable, *arguments], time.perf_counter()
    subprocess.run(command, cwd=folder, env=os.environ | caches, check=True, capture_output=True)
    return time.perf_counter() - began
