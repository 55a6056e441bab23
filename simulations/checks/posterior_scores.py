"""`model.sample` at its default settings, and posterior scores against those of ML.

`correlation` is between the two sets of scores, and `sd_ratio` is the posterior SD over ML's
standard error. Each posterior then scores 100,000 simulated people over 1,000 draws; they skip a
third of the items, so that fewer share a pattern. `peak_gb` is the most memory that the worker
process ever held, sampling included.
"""

import time

import numpy as np
import pandas as pd

from simulations import Results, Study, cross
from simulations.benchmarks.sampling import cases
from simulations.memory import peak_bytes

REPLICATIONS = 1

_CASES = {name: cases(seed=1)[name] for name in ("five-group 2PL", "bfi graded")}


def _draw(rng: np.random.Generator, data: str) -> tuple[str, int]:
    """The data stay the same; replications differ in the seed of the sampler and the crowd."""
    return data, int(rng.integers(2**31))


def _measure(sample: tuple[str, int]) -> dict[str, float]:
    name, seed = sample
    model, data, _ = _CASES[name]
    fit, post = model.fit(data), model.sample(data, seed=seed, cores=1, progress=False)
    ml, scores = fit.scores(), post.scores().sel(factor="theta").to_dataframe()
    crowd = fit.simulate(100_000, seed=seed)
    items = list(model.items)
    skipped = np.random.default_rng(seed).random(crowd[items].shape) < 1 / 3
    crowd[items] = crowd[items].mask(skipped)
    began = time.process_time()
    post.scores(crowd, draws=1000)
    return {
        "r_hat": post.convergence["r_hat"].max(),
        "ess": post.convergence["ess_bulk"].min(),
        "divergences": post.divergences,
        "correlation": ml["theta"].corr(scores["score"]),
        "sd_ratio": (scores["sd"] / ml["theta_se"]).mean(),
        "crowd_patterns": len(crowd[items].drop_duplicates()),
        "crowd_seconds": time.process_time() - began,
        "peak_gb": peak_bytes() / 1e9,
    }


STUDY = Study(_draw, {"posterior": _measure}, cross(data=list(_CASES)))


def summarise(results: Results) -> pd.DataFrame:
    """A row of means per data set."""
    return results.summary().pivot_table("mean", "data", "outcome", sort=False)
