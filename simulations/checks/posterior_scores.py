"""`model.sample` at its default settings, and posterior scores against those of ML.

`correlation` is between the two sets of scores, and `sd_ratio` is the posterior SD over ML's
standard error. Each posterior then scores 100,000 simulated people over 1,000 draws; they skip a
third of the items, so that fewer share a pattern. `peak_gb` is the most memory that the worker
process ever held, sampling included.
"""

import resource
import sys
import time

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from simulations.benchmarks.sampling import cases

REPLICATIONS = 1


def run(replications: int, seed: int, n_jobs: int) -> pd.DataFrame:
    """A row per data set and seed."""
    keys = [(name, seed + r) for name in cases(seed) for r in range(replications)]
    rows = Parallel(n_jobs)(delayed(_measure)(*key) for key in keys)
    return pd.DataFrame(rows, pd.MultiIndex.from_tuples(keys, names=["data", "seed"]))


def _measure(name: str, seed: int) -> dict[str, float]:
    model, data = cases(seed)[name]
    fit, post = model.fit(data), model.sample(data, seed=seed, cores=1, progress=False)
    ml, scores = fit.scores(), post.scores().sel(factor="theta").to_dataframe()
    crowd = fit.simulate(100_000, seed=seed)
    items = list(model.items)
    crowd[items] = crowd[items].mask(np.random.default_rng(seed).random(crowd[items].shape) < 1 / 3)
    began = time.process_time()
    post.scores(crowd, draws=1000)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "r_hat": post.convergence["r_hat"].max(),
        "ess": post.convergence["ess_bulk"].min(),
        "divergences": post.divergences,
        "correlation": ml["theta"].corr(scores["score"]),
        "sd_ratio": (scores["sd"] / ml["theta_se"]).mean(),
        "crowd_patterns": len(crowd[items].drop_duplicates()),
        "crowd_seconds": time.process_time() - began,
        "peak_gb": peak / (1e9 if sys.platform == "darwin" else 1e6),
    }
