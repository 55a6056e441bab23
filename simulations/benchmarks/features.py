"""Every other public feature, on a small and a large survey."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyreadstat

import lvmodels as lv
from forest import LVForest
from forest.scale import links
from simulations.benchmarks.scale import planted
from simulations.benchmarks.timing import best_time

_SIZES = {
    "2,000 x 6": {"people": 2000, "items": 6, "covariates": 4, "trees": 100},
    "50,000 x 20": {"people": 50_000, "items": 20, "covariates": 20, "trees": 100},
}
_MOST_SAMPLED = 1000  # people; posterior scores then cover everyone


def measure(seed: int, only: str) -> pd.DataFrame:
    """Seconds by feature and by size of survey (people x items)."""
    seconds: dict[str, dict[str, float]] = {}
    for size, options in _SIZES.items():
        with TemporaryDirectory() as folder:
            for title, job in _features(*planted(seed, **options), Path(folder)).items():
                if only.lower() in title.lower():
                    seconds.setdefault(title, {})[size] = best_time(job)[0]
    return pd.DataFrame.from_dict(seconds, "index").rename_axis("job").reset_index()


def _features(forest: LVForest, data: pd.DataFrame, folder: Path) -> dict[str, Callable[[], Any]]:
    data.to_csv(folder / "survey.csv", index=False)
    data.to_parquet(folder / "survey.parquet")
    pyreadstat.write_sav(data, str(folder / "survey.sav"))
    model, covariates = forest.model, forest.covariates
    grown, by_group = forest.fit(data), model.replace(group=covariates[0])
    fit, groups = grown.root, by_group.fit(data)
    grown.save(folder / "saved.lvm")
    posterior = cache(
        lambda: model.sample(data.head(_MOST_SAMPLED), seed=1, chains=2, progress=False)
    )
    return {
        "Read CSV": lambda: lv.read(folder / "survey.csv"),
        "Read SPSS": lambda: lv.read(folder / "survey.sav"),
        "Read Parquet": lambda: lv.read(folder / "survey.parquet"),
        "Fit, with fit measures": lambda: model.fit(data).measures,
        "Fit by WLSMV, with fit measures": lambda: model.fit(data, "wlsmv").measures,
        "MAP scores": lambda: fit.scores(method="map"),
        "WLE scores": lambda: fit.scores(method="wle"),
        "Stability tests": lambda: fit.stability(covariates),
        "Invariance ladder": lambda: lv.invariance(by_group, data),
        "DIF tests": groups.dif,
        "Consistency analysis": groups.consistency,
        "Item fit": fit.item_fit,
        "Modification indices": fit.modification_indices,
        "Moderation": lambda: model.moderate(data, covariates).bias(),
        "Simulating data": lambda: fit.simulate(len(data), 1),
        "Growing a forest": lambda: forest.fit(data),
        "The same, with its bias": lambda: forest.fit(data).bias(),
        "Alignment": lambda: links.link(grown.settings, grown.ensemble.measurement, grown.trees),
        "Forest scores": grown.scores,
        "Forest plausible values": lambda: grown.plausible_values(5, seed=1),
        "Importance": lambda: replace(grown).importance,
        "Partial dependence": lambda: grown.partial_dependence(covariates[1]),
        "dHSIC tests": grown.independence_tests,
        "Regressions": grown.regressions,
        "Posterior scores": lambda: posterior().scores(data),
        "Saving a forest": lambda: grown.save(folder / "again.lvm"),
        "Loading a forest": lambda: LVForest.load(folder / "saved.lvm"),
        "Forest report": lambda: grown.report(folder / "report.html"),
    }
