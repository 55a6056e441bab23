"""How often the test of fit rejects a true model at the 5% level, with 1,000 people.

Eight items measure one factor. Mixed items are three numeric, two binary and three with four
categories. By design, each half of the sample skips two items, so four pairs are never seen.
"""

import numpy as np
import pandas as pd

import lvmodels as lv
from simulations import Results, Study, cross

REPLICATIONS = 1000

_ITEMS = [f"y{j}" for j in range(1, 9)]
_LOADINGS = [1.0, 0.8, 1.2, 0.9, 1.1, 0.7, 1.0, 0.8]
_THRESHOLDS = {2: "0.3*t1", 4: "-1*t1 + 0*t2 + 1.2*t3"}
_CATEGORIES = {"mixed": [0, 2, 4, 0, 4, 2, 4, 0], "graded": [4] * 8, "numeric": [0] * 8}
_CONDITIONS = [
    *cross(items=["mixed"], by_design=[False, True], estimator=["ml", "wlsmv"]),
    *cross(items=["graded"], by_design=[True], estimator=["ml", "wlsmv"]),
    {"items": "numeric", "by_design": True, "estimator": "ml"},
]

type _Sample = tuple[lv.Model, pd.DataFrame, str]


def _draw(rng: np.random.Generator, items: str, by_design: bool, estimator: str) -> _Sample:
    ordinal = {item: k for item, k in zip(_ITEMS, _CATEGORIES[items], strict=True) if k}
    lines = [f"f =~ {loading}*{item}" for item, loading in zip(_ITEMS, _LOADINGS, strict=True)]
    lines += [f"{item} | {_THRESHOLDS[k]}" for item, k in ordinal.items()]
    population = lv.Model("\n".join(lines), ordered=list(ordinal))
    data = population.simulate(1000, rng).astype(float)
    if by_design:
        data.iloc[:500, :2] = data.iloc[500:, -2:] = np.nan
    return population.replace(syntax="f =~ " + " + ".join(_ITEMS)), data, estimator


def _test(sample: _Sample) -> dict[str, float]:
    model, data, estimator = sample
    test = model.fit(data, estimator).solution.test
    return {"df": test.df, "statistic": test.statistic, "rejected": float(test.pvalue < 0.05)}


STUDY = Study(_draw, {"test": _test}, _CONDITIONS)


def summarise(results: Results) -> pd.DataFrame:
    """A row of means per condition."""
    return results.table.groupby(STUDY.factors, sort=False)[["df", "statistic", "rejected"]].mean()
