"""How often 95% intervals from a fit's plausible values cover the true effects.

Four numeric items, with 10% of the answers missing, measure a trait that depends on four
covariates in 600 people. Under `weights`, people whose trait goes against the first covariate are
sampled half as often. With `clusters`, 60 schools hold a fifth of the residual variance, and two
covariates are the school's. Five values are drawn.
"""

import numpy as np
import pandas as pd

import lvmodels as lv
from simulations import Results, Study, cross

REPLICATIONS = 250

_PEOPLE, _ITEMS = 600, ["y1", "y2", "y3", "y4"]
_EFFECTS = pd.Series({"a": 0.5, "b": 0.3, "c": 0.0, "d": 0.0})
_MODEL = lv.Model(f"f =~ {' + '.join(_ITEMS)}")


def _draw(rng: np.random.Generator, design: str) -> pd.DataFrame:
    n = 2 * _PEOPLE
    school, sources = np.arange(n) % 60, rng.normal(size=(n, 6))
    if design == "clusters":
        sources[:, 1::2] = sources[school, 1::2]
    trait = sources @ [*_EFFECTS, 0.8**0.5, 0.2**0.5]
    answers = trait[:, None] + rng.normal(0, 1.2, (n, 4))
    data = pd.DataFrame(answers, columns=_ITEMS).mask(rng.random((n, 4)) < 0.1)
    data[_EFFECTS.index] = sources[:, :4]
    if design == "clusters":
        data["school"] = school
    if design == "weights":
        data["weight"] = 1.0 + (trait * data["a"] < 0)
        data = data[rng.random(n) < 1 / data["weight"]]
    return data.head(_PEOPLE).assign(seed=rng.integers(2**31))


def _pooled(data: pd.DataFrame) -> dict[str, float]:
    weights, cluster = (name if name in data else None for name in ("weight", "school"))
    fit, names = _MODEL.fit(data, "ml", weights, cluster), list(_EFFECTS.index)
    values = fit.plausible_values(5, condition_on=names, seed=int(data["seed"].iloc[0]))
    pooled = lv.pool_regression(values, data, names).loc[names]
    covers = (pooled["lower"] < _EFFECTS) & (pooled["upper"] > _EFFECTS)
    return {"bias": (pooled["est"] - _EFFECTS)["a"], "coverage": covers.mean()}


STUDY = Study(_draw, {"regression": _pooled}, cross(design=["none", "weights", "clusters"]))


def summarise(results: Results) -> pd.DataFrame:
    """The bias in the effect of 0.5, and the coverage over all four."""
    return results.table.groupby("design", sort=False)[["bias", "coverage"]].mean()
