"""How long the command line keeps a user waiting, with an empty cache and with a warm one."""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import pandas as pd


def measure(seed: int, only: str) -> pd.DataFrame:
    """Each command in a new process, in this order, sharing one new cache."""
    commands = {
        "--help": ["--help"],
        "demo, empty cache": ["demo"],
        "demo, warm cache": ["demo"],
    }
    rows = []
    with TemporaryDirectory() as folder:
        caches = {
            "NUMBA_CACHE_DIR": f"{folder}/numba",
            "PYTENSOR_FLAGS": f"base_compiledir={folder}",
        }
        for title, arguments in commands.items():
            if only in title:
                began = time.perf_counter()
                command = [sys.executable, "-m", "lvmodels", *arguments]
                subprocess.run(
                    command, cwd=folder, env=os.environ | caches, check=True, capture_output=True
                )
                rows.append({"job": title, "seconds": time.perf_counter() - began})
    return pd.DataFrame(rows)
