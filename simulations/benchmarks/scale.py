"""How a forest's time and memory grow with its size, and what a second core gains it or a fit."""

import time
import tracemalloc
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import lvmodels as lv
from forest import LVForest
from simulations import designs
from simulations.benchmarks.timing import best_time
from simulations.memory import peak_bytes

_BASE = {"people": 10_000, "items": 10, "covariates": 6, "trees": 50}
_LARGEST = {"people": 500_000, "items": 20, "covariates": 20, "trees": 100}
_MANY_TREES = 10_000

type _Row = dict[str, object]


def measure(seed: int, only: str) -> pd.DataFrame:
    """A row per run. Ratios are to the base, or to one core."""
    suites = {"tenfold": _tenfold, "cores": _cores, "threads": _threads, "largest": _largest}
    return pd.DataFrame(row for name, run in suites.items() if only in name for row in run(seed))


def _tenfold(seed: int) -> Iterator[_Row]:
    base_seconds, base_megabytes = _time_and_memory(seed, _BASE)
    yield {"job": f"base: {_BASE}", "seconds": base_seconds, "megabytes": base_megabytes}
    for name in ("people", "trees", "covariates"):
        seconds, megabytes = _time_and_memory(seed, _BASE | {name: 10 * _BASE[name]})
        yield {
            "job": f"tenfold {name}",
            "seconds": seconds,
            "megabytes": megabytes,
            "time_ratio": seconds / base_seconds,
            "memory_ratio": megabytes / base_megabytes,
        }


def _cores(seed: int) -> Iterator[_Row]:
    survey, times = designs.simulation1(np.random.default_rng(seed)), []
    forest = LVForest(survey.papers_model, survey.covariates, seed=seed, progress=False)
    _timed(replace(forest, n_trees=1), survey.data)
    for n_jobs, cores in ((1, "one core"), (2, "two cores"), (2, "two, workers started")):
        times.append(_timed(replace(forest, n_trees=_MANY_TREES, n_jobs=n_jobs), survey.data))
        job = f"Simulation 1, {_MANY_TREES:,} trees, {cores}"
        yield {"job": job, "seconds": times[-1], "time_ratio": times[-1] / times[0]}


def _threads(seed: int) -> Iterator[_Row]:
    def fit(model: lv.Model, data: pd.DataFrame) -> pd.DataFrame:
        return model.fit(data).parameters

    forest, answers = planted(seed, **_LARGEST)
    scales = (f"{name} =~ {' + '.join(items)}" for name, items in lv.datasets.BFI_SCALES.items())
    five = lv.Model("\n".join(scales), ordered=True, link="logit", std_lv=True)
    for title, model, data in (
        ("one graded factor, 500,000 x 20", forest.model, answers),
        (
            "five graded factors, 50,000 x 25",
            five,
            five.fit(lv.datasets.bfi()).simulate(50_000, seed),
        ),
    ):
        fit(model, data.head(2000))
        times = []
        for count, cores in ((1, "one core"), (2, "two cores")):
            with threadpool_limits(count):
                times.append(best_time(partial(fit, model, data), warm_up=False)[0])
            yield {
                "job": f"{title}, {cores}",
                "seconds": times[-1],
                "time_ratio": times[-1] / times[0],
            }


def _largest(seed: int) -> Iterator[_Row]:
    with ProcessPoolExecutor(1) as fresh:
        yield {"job": f"largest: {_LARGEST}"} | fresh.submit(_whole_process, seed).result()


def planted(
    seed: int, people: int, items: int, covariates: int, trees: int
) -> tuple[LVForest, pd.DataFrame]:
    """A survey in which three covariates shift the trait or bias an item, and a forest for it."""
    rng = np.random.default_rng(seed)
    z = rng.integers(0, np.resize([2, 60, 5], covariates), (people, covariates))
    trait = rng.normal(size=people) + 0.5 * z[:, 0] + 0.5 * (z[:, 1] > 30)
    predictor = np.outer(trait, rng.uniform(0.7, 1.3, items))
    predictor[:, 1] += 0.6 * (z[:, 2] > 2)
    codes = designs.graded_answers(predictor, np.array([-0.8, 0.2, 1, 1.9]), rng)
    answers, given = pd.DataFrame(codes).add_prefix("y"), pd.DataFrame(z).add_prefix("z")
    model = lv.grm(answers.columns, link="probit")
    forest = LVForest(model, list(given), n_trees=trees, seed=seed, progress=False)
    return forest, answers.join(given)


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


def _whole_process(seed: int) -> _Row:
    seconds = _timed(*planted(seed, **_LARGEST))
    return {"seconds": seconds, "megabytes": peak_bytes() / 1e6}
