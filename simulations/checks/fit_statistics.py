"""How often the test of fit rejects a true model at the 5% level, with 1,000 people.

Eight items measure one factor. Mixed items are three numeric, two binary and three with four
categories. By design, each half of the sample skips two items, so four pairs are never seen.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import lvmodels as lv

REPLICATIONS = 1000

_ITEMS = [f"y{j}" for j in range(1, 9)]
_LOADINGS = [1.0, 0.8, 1.2, 0.9, 1.1, 0.7, 1.0, 0.8]
_THRESHOLDS = {2: "0.3*t1", 4: "-1*t1 + 0*t2 + 1.2*t3"}
_CATEGORIES = {"mixed": [0, 2, 4, 0, 4, 2, 4, 0], "graded": [4] * 8, "numeric": [0] * 8}


class _Condition(NamedTuple):
    items: str
    by_design: bool
    estimator: str


_CONDITIONS = [
    _Condition("mixed", False, "ml"),
    _Condition("mixed", False, "wlsmv"),
    _Condition("mixed", True, "ml"),
    _Condition("mixed", True, "wlsmv"),
    _Condition("graded", True, "ml"),
    _Condition("graded", True, "wlsmv"),
    _Condition("numeric", True, "ml"),
]


def run(replications: int, seed: int, n_jobs: int) -> pd.DataFrame:
    """A row per condition."""
    rows = []
    for c, condition in enumerate(_CONDITIONS):
        tasks = (delayed(_test)(condition, [seed, c, r]) for r in range(replications))
        statistic, df, pvalue = np.array(Parallel(n_jobs)(tasks)).T
        rows.append((*condition, int(df[0]), statistic.mean(), (pvalue < 0.05).mean()))
    columns = [*_Condition._fields, "df", "mean_statistic", "rejected"]
    return pd.DataFrame(rows, columns=columns).set_index(list(_Condition._fields))


def _test(condition: _Condition, seed: list[int]) -> tuple[float, int, float]:
    ordinal = {item: k for item, k in zip(_ITEMS, _CATEGORIES[condition.items], strict=True) if k}
    lines = [f"f =~ {loading}*{item}" for item, loading in zip(_ITEMS, _LOADINGS, strict=True)]
    lines += [f"{item} | {_THRESHOLDS[k]}" for item, k in ordinal.items()]
    population = lv.Model("\n".join(lines), ordered=list(ordinal))
    data = population.simulate(1000, np.random.default_rng(seed)).astype(float)
    if condition.by_design:
        data.iloc[:500, :2] = data.iloc[500:, -2:] = np.nan
    model = population.replace(syntax="f =~ " + " + ".join(_ITEMS))
    test = model.fit(data, condition.estimator).solution.test
    return test.statistic, test.df, test.pvalue
