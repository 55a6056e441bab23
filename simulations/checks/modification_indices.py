"""How often a modification index's p-value is below .05 in a true model, with 800 people.

Each factor has four items, which are numeric or have three categories. With `gaps`, 15% of the
answers are missing at random. A `design` is two `groups` with equal items, or lognormal `weights`
with 100 clusters that share their traits in part.
"""

import numpy as np
import pandas as pd

import lvmodels as lv
from simulations import Results, Study, cross

REPLICATIONS = 170

_PEOPLE = 800
_PLAIN = {"ordered": True, "estimator": "ml", "factors": 2, "gaps": True, "design": "none"}
_CONDITIONS = [
    _PLAIN | changes
    for changes in (
        *cross(ordered=[False], gaps=[False, True]),
        *cross(estimator=["ml", "wlsmv"], gaps=[False, True]),
        {"estimator": "wls", "gaps": False},
        {"factors": 4},
        *cross(factors=[1], design=["groups", "weights"], estimator=["ml", "wlsmv"]),
    )
]

type _Sample = tuple[lv.Model, pd.DataFrame, dict[str, str]]


def _draw(
    rng: np.random.Generator, ordered: bool, estimator: str, factors: int, gaps: bool, design: str
) -> _Sample:
    names, cluster = [f"y{j + 1}" for j in range(4 * factors)], np.arange(_PEOPLE) % 100
    shared = rng.normal(size=(_PEOPLE, 1))[cluster if design == "weights" else slice(None)]
    traits = 0.6 * shared + 0.8 * rng.normal(size=(_PEOPLE, factors))
    values = np.tile(traits, 4) + rng.normal(size=(_PEOPLE, len(names)))
    data = pd.DataFrame(np.digitize(values, [-0.8, 0.6]) if ordered else values, columns=names)
    data = data.mask(rng.random(values.shape) < 0.15 * gaps)
    data = data.assign(half=cluster % 2, cluster=cluster, weight=rng.lognormal(0, 0.5, _PEOPLE))
    syntax = "\n".join(f"f{d} =~ {' + '.join(names[d::factors])}" for d in range(factors))
    model = lv.Model(syntax, ordered=ordered, group="half" if design == "groups" else None)
    options = {"weights": "weight", "cluster": "cluster"} if design == "weights" else {}
    return model, data, options | {"estimator": estimator}


def _tests(sample: _Sample) -> dict[str, float]:
    model, data, options = sample
    fit = model.fit(data, options["estimator"], options.get("weights"), options.get("cluster"))
    pvalues = fit.modification_indices()["pvalue"]
    return {"tests": len(pvalues), "rejected": (pvalues < 0.05).mean()}


STUDY = Study(_draw, {"indices": _tests}, _CONDITIONS)


def summarise(results: Results) -> pd.DataFrame:
    """The number of tests, and the share that reject."""
    by_condition = results.table.groupby(STUDY.factors, sort=False)
    return by_condition.agg(tests=("tests", "sum"), rejected=("rejected", "mean"))
