"""How often the rungs of the invariance ladder reject invariant items, at the 5% level.

Four five-point items are answered by two groups of 500, or by 500 people twice. The trait's mean
rises by 0.4 SD. Answers are complete, or 10% are missing at random.
"""

import numpy as np
import pandas as pd

import lvmodels as lv
from simulations import Results, Study

REPLICATIONS = 125

_CONDITIONS = [
    {"across": across, "estimator": estimator, "missing": missing}
    for across, estimator in [("groups", "ml"), ("groups", "wlsmv"), ("waves", "wlsmv")]
    for missing in (0.0, 0.1)
]
_MODELS = {
    "groups": lv.Model("f =~ a1 + b1 + c1 + d1", ordered=True, std_lv=True, group="group"),
    "waves": lv.Model("f =~ a1 + b1 + c1 + d1; g =~ a2 + b2 + c2 + d2", ordered=True, std_lv=True),
}

type _Sample = tuple[pd.DataFrame, str, str]


def _draw(rng: np.random.Generator, across: str, estimator: str, missing: float) -> _Sample:
    stability = 0.6 * (across == "waves")
    traits = rng.multivariate_normal([0, 0.4], [[1, stability], [stability, 1]], (500, 1))
    noise = rng.multivariate_normal([0, 0], [[1, stability / 2], [stability / 2, 1]], (500, 4))
    latent = np.array([[0.8], [1.0], [1.2], [1.4]]) * traits + noise
    answers = 1.0 * np.searchsorted([-1.4, -0.4, 0.6, 1.6], latent)
    answers[rng.random(answers.shape) < missing] = np.nan
    first, second = (pd.DataFrame(answers[..., t], columns=list("abcd")) for t in (0, 1))
    if across == "waves":
        return first.add_suffix("1").join(second.add_suffix("2")), across, estimator
    both = pd.concat([first, second], ignore_index=True).add_suffix("1")
    return both.assign(group=np.repeat([1, 2], 500)), across, estimator


def _tests(sample: _Sample) -> pd.DataFrame:
    data, across, estimator = sample
    waves = ["f", "g"] if across == "waves" else []
    table = lv.invariance(_MODELS[across], data, waves=waves, estimator=estimator).table
    return (table["pvalue"].iloc[1:] < 0.05).rename_axis("rung").reset_index(name="rejects")


STUDY = Study(_draw, {"ladder": _tests}, _CONDITIONS)


def summarise(results: Results) -> pd.DataFrame:
    """A row per condition, and a column per rung; then the means with and without gaps."""
    rates = results.table.pivot_table("rejects", STUDY.factors, "rung", sort=False)
    for missing, pooled in rates.groupby("missing").mean().iterrows():
        rates.loc[("all", "all", missing), :] = pooled
    return rates.assign(all=rates.mean(axis=1))
