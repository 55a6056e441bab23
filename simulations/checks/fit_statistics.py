"""How often the test of fit rejects a true model at the 5% level, with 1,000 people.

Eight items measure one factor, or twelve measure four that correlate .5. Mixed items are numeric,
binary and of four categories; graded items have four.

Gaps: by `design`, each half of the sample skips two items, so four pairs are never seen. Those who
give the lowest answer to a `screener` skip all but two items. People `stop` for good after two
lowest answers in a row. At `random`, a quarter of the answers are missing.

Weights are lognormal with log SD `unevenness`. `rejected` is among the samples that are `tested`.
"""

import numpy as np
import pandas as pd

import lvmodels as lv
from lvmodels.arrays import Floats
from simulations import Results, Study, cross

REPLICATIONS = 250

_PEOPLE = 1000
_LOADINGS = [1.0, 0.8, 1.2, 0.9, 1.1, 0.7, 1.0, 0.8]
_THRESHOLDS = {2: [-0.3], 4: [-1.0, 0.0, 1.2]}
_CATEGORIES = {"mixed": [4, 2, 0, 4, 0, 2, 4, 0], "graded": [4], "binary": [2], "numeric": [0]}
_PLAIN = {"items": "graded", "factors": 1, "gaps": "none", "unevenness": 0.0, "estimator": "ml"}
_CONDITIONS = [
    _PLAIN | changes
    for changes in (
        *cross(items=["mixed"], gaps=["none", "design"], estimator=["ml", "wlsmv"]),
        {"items": "numeric", "gaps": "design"},
        *cross(items=["graded", "binary"], gaps=["screener", "stop", "random"]),
        {"items": "mixed", "gaps": "screener"},
        *cross(factors=[4], items=["graded", "mixed"], gaps=["none", "screener"]),
        *cross(unevenness=[1.0, 1.5, 2.0], items=["numeric", "graded"]),
        *cross(unevenness=[1.0, 1.5, 2.0], estimator=["wlsmv"]),
    )
]

type _Sample = tuple[lv.Model, pd.DataFrame, str]


def _draw(
    rng: np.random.Generator, items: str, factors: int, gaps: str, unevenness: float, estimator: str
) -> _Sample:
    p = max(8, 3 * factors)
    names, categories = [f"y{j + 1}" for j in range(p)], np.resize(_CATEGORIES[items], p)
    traits = np.sqrt(0.5) * (rng.normal(size=(_PEOPLE, 1)) + rng.normal(size=(_PEOPLE, factors)))
    values = traits[:, np.arange(p) % factors] * np.resize(_LOADINGS, p)
    values += rng.normal(size=values.shape)
    for j in np.flatnonzero(categories):
        values[:, j] = np.digitize(values[:, j], _THRESHOLDS[categories[j]])
    data = pd.DataFrame(_with_gaps(rng, values, gaps), columns=names)
    if unevenness:
        data["weight"] = rng.lognormal(0.0, unevenness, _PEOPLE)
    syntax = "\n".join(f"f{d} =~ {' + '.join(names[d::factors])}" for d in range(factors))
    ordered = [name for name, k in zip(names, categories, strict=True) if k]
    return lv.Model(syntax, ordered=ordered), data, estimator


def _with_gaps(rng: np.random.Generator, values: Floats, gaps: str) -> Floats:
    skipped = np.zeros(values.shape, bool)
    match gaps:
        case "design":
            skipped[: _PEOPLE // 2, :2] = skipped[_PEOPLE // 2 :, -2:] = True
        case "screener":
            skipped[values[:, 0] == 0, 2:] = True
        case "stop":
            twice_lowest = (values[:, 1:-2] == 0) & (values[:, 2:-1] == 0)
            skipped[:, 3:] = np.logical_or.accumulate(twice_lowest, axis=1)
        case "random":
            skipped = rng.random(values.shape) < 0.25
    return np.where(skipped, np.nan, values)


def _test(sample: _Sample) -> dict[str, float]:
    model, data, estimator = sample
    test = model.fit(data, estimator, weights="weight" if "weight" in data else None).solution.test
    rejected = np.nan if test.obstacle else float(test.pvalue < 0.05)
    tested = float(not test.obstacle)
    return {"df": test.df, "tested": tested, "statistic": test.statistic, "rejected": rejected}


STUDY = Study(_draw, {"test": _test}, _CONDITIONS)


def summarise(results: Results) -> pd.DataFrame:
    """A row of means per condition, beside the tests of its kind together and their rate."""
    table = results.table
    kind = table["gaps"].isin(["screener", "stop"]).map({True: "skip logic", False: "plain"})
    table = table.assign(kind=kind.mask(table["unevenness"] > 0, "weights"))
    alike = table.groupby("kind")["rejected"]
    table = table.assign(kind_tests=alike.transform("count"), kind_rejected=alike.transform("mean"))
    outcomes = ["df", "tested", "statistic", "rejected", "kind_tests", "kind_rejected"]
    return table.groupby(["kind", *STUDY.factors], sort=False)[outcomes].mean()
