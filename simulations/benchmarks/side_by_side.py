"""Our time and accuracy beside each installed peer's, in one run on one core."""

import gc
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pandas as pd

from simulations.benchmarks import diagnostics, peers
from simulations.benchmarks.jobs import Job, jobs
from simulations.benchmarks.timing import best_time


def compare(seed: int, published_trees: int, only: str) -> pd.DataFrame:
    """A row per job and package. `excess_error` is a peer's error less ours."""
    wanted = only.lower().split(",")
    every = chain(jobs(seed, published_trees), diagnostics.jobs(seed))
    chosen = (job for job in every if any(word in job.title.lower() for word in wanted))
    return pd.DataFrame(row for job in chosen for row in _rows(job))


def _rows(job: Job) -> Iterator[dict[str, Any]]:
    gc.collect()  # what the last job left would slow this one
    (job.warm_up or job.ours)()
    seconds, result = best_time(job.ours, warm_up=False)
    seconds, ours = seconds / job.n_trees, job.read(result)
    yield {"job": job.title, "package": "lvmodels", "seconds": seconds}
    for package, their_seconds, theirs in peers.timed(job):
        excess = job.error(theirs, ours) - job.error(ours, ours)
        # MAP scores are judged against our own, so they have to agree rather than be no worse.
        shortfall = abs(excess) if job.task == "map" else -excess
        yield {
            "job": job.title,
            "package": package,
            "seconds": their_seconds,
            "ratio": their_seconds / seconds,
            "target": job.target,
            "excess_error": excess,
            "as_accurate": shortfall <= job.tolerance,
        }
