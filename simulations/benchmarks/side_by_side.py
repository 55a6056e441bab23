"""Our time and accuracy beside each installed peer's, in one run on one core."""

import gc
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pandas as pd

from simulations.benchmarks import diagnostics, peers
from simulations.benchmarks.jobs import Job, jobs
from simulations.benchmarks.timing import best_time


def compare(seeds: range, published_trees: int, only: str, slow_peers: str) -> pd.DataFrame:
    """A row per job and package, as `summarised` over the seeds."""
    wanted, rows = only.lower().split(","), []
    for seed in seeds:
        slow = slow_peers == "always" or (slow_peers == "once" and seed == seeds[0])
        for job in chain(jobs(seed, published_trees), diagnostics.jobs(seed)):
            if any(word in job.title.lower() for word in wanted):
                rows += [row | {"job": job.title, "seed": seed} for row in _rows(job, slow)]
    return summarised(pd.DataFrame(rows))


def summarised(runs: pd.DataFrame) -> pd.DataFrame:
    """Median times, and the median and lowest ratio to ours on the same seed's data.

    A peer that ran for the first seed only has that time set against ours on each.
    `excess_error` is a peer's error less ours, at the seed where that flatters us least.
    """
    if runs.empty:
        return runs
    ours = runs[runs["package"] == "lvmodels"].set_index(["job", "seed"])["seconds"]
    rows = []
    for (job, package), theirs in runs.groupby(["job", "package"], sort=False):
        seconds = theirs.set_index("seed")["seconds"]
        row = {"job": job, "package": package, "seeds": len(seconds), "seconds": seconds.median()}
        if package != "lvmodels":
            ratios = seconds.reindex(ours[job].index, method="ffill") / ours[job]
            row |= {
                "ratio": ratios.median(),
                "lowest": ratios.min(),
                "target": theirs["target"].iloc[0],
                "excess_error": theirs["excess_error"].min(),
                "as_accurate": theirs["as_accurate"].all(),
            }
        rows.append(row)
    return pd.DataFrame(rows)


def _rows(job: Job, slow: bool) -> Iterator[dict[str, Any]]:
    gc.collect()  # what the last job left would slow this one
    (job.warm_up or job.ours)()
    seconds, result = best_time(job.ours, warm_up=False)
    seconds, ours = seconds / job.n_trees, job.read(result)
    yield {"package": "lvmodels", "seconds": seconds}
    for package, their_seconds, theirs in peers.timed(job, slow):
        excess = job.error(theirs, ours) - job.error(ours, ours)
        # MAP scores are judged against our own, so they have to agree rather than be no worse.
        shortfall = abs(excess) if job.task == "map" else -excess
        yield {
            "package": package,
            "seconds": their_seconds,
            "target": job.target,
            "excess_error": excess,
            "as_accurate": shortfall <= job.tolerance,
        }
