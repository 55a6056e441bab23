"""How a forest's time and memory grow with cores, people, trees and covariates."""

import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

import lvmodels as lv
from forest import LVForest
from simulations import designs

_BASE = {"people": 10_000, "items": 10, "covariates": 6, "trees": 50}
_LARGEST = {"people": 500_000, "items": 20, "covariates": 20, "trees": 100}


def measure(seed: int, only: str) -> pd.DataFrame:
    """A row per run. Ratios are to the base, or to one core."""
    rows: list[dict[str, object]] = []
    if only in "tenfold":
        seconds, megabytes = _time_and_memory(seed, _BASE)
        rows.append({"job": f"base: {_BASE}", "seconds": seconds, "megabytes": megabytes})
        for name in ("people", "trees", "covariates"):
            more = _time_and_memory(seed, _BASE | {name: 10 * _BASE[name]})
            ratios = {"time_ratio": more[0] / seconds, "memory_ratio": more[1] / megabytes}
            rows.append(
                {"job": f"tenfold {name}", "seconds": more[0], "megabytes": more[1]} | ratios
            )
    if only in "cores":
        survey, times = designs.simulation1(np.random.default_rng(seed)), []
        for n_jobs, cores in ((1, "one core"), (2, "two cores"), (2, "two, workers started")):
            forest = LVForest(
                survey.papers_model,
                survey.covariates,
                n_trees=2000,
                seed=seed,
                n_jobs=n_jobs,
                progress=False,
            )
            times.append(_timed(forest, survey.data))
            rows.append({"job": f"Simulation 1, 2,000 trees, {cores}", "seconds": times[-1]})
            rows[-1]["time_ratio"] = times[-1] / times[0]
    if only in "largest":
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            rows.append(
                {"job": f"largest: {_LARGEST}"} | fresh.submit(_whole_process, seed).result()
            )
    return pd.DataFrame(rows)


def planted(
    seed: int, people: int, items: int, covariates: int, trees: int
) -> tuple[LVForest, pd.DataFrame]:
    """A survey in which three covariates shift the trait or bias an item, and a forest for it."""
    rng = np.random.default_rng(seed)
    z = rng.integers(0, np.resize([2, 60, 5], covariates), (people, covariates))
    trait = rng.normal(size=people) + 0.5 * z[:, 0] + 0.5 * (z[:, 1] > 30)
    predictor = np.outer(trait, rng.uniform(0.7, 1.3, items))
    predictor[:, 1] += 0.6 * (z[:, 2] > 2)
    answers = pd.DataFrame(
        designs.graded_answers(predictor, np.array([-0.8, 0.2, 1, 1.9]), rng)
    ).add_prefix("y")
    given = pd.DataFrame(z).add_prefix("z")
    model = lv.grm(answers.columns, link="probit")
    return LVForest(model, list(given), n_trees=trees, seed=seed, progress=False), answers.join(
        given
    )


def _timed(forest: LVForest, data: pd.DataFrame) -> float:
    began = time.perf_counter()
    forest.fit(data).scores()
    return time.perf_counter() - began


def _time_and_memory(seed: int, size: dict[str, int]) -> tuple[float, float]:
    """Memory is the peak that growing and scoring allocate, traced in a run of its own."""
    forest, data = planted(seed, **size)
    _timed(forest, data.head(2000))
    tracemalloc.start()
    _timed(forest, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return _timed(forest, data), peak / 1e6


def _whole_process(seed: int) -> dict[str, object]:
    import resource  # not on Windows, where the other runs still work

    seconds = _timed(*planted(seed, **_LARGEST))
    return {
        "seconds": seconds,
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
    }
