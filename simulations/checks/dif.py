"""How often `fit.dif()` flags shifted and clean items.

Two groups of 1,000 differ by 0.5 SD in the trait. Of ten graded items, 1 and 6 have their
locations shifted by 0.5 in the second group, or none has and that group has only 100 people. `size`
is the share of clean items whose unadjusted p-value is below .05.
"""

import numpy as np
import pandas as pd

import lvmodels as lv
from simulations import Results, Study

REPLICATIONS = 100

_ITEMS = [f"y{j}" for j in range(1, 11)]
_SHIFTED = ["y1", "y6"]
_DISCRIMINATIONS = np.array([1.5, 1.2, 1.8, 1.0, 2.0, 1.3, 1.6, 1.1, 1.9, 1.4])
_LOCATIONS = np.array([-1.5, -0.5, 0.5, 1.5]) + np.linspace(-0.4, 0.4, 10)[:, None]
_CONDITIONS = [
    {"shift": shift, "n_focal": n_focal, "estimator": estimator}
    for shift, n_focal in [(0.5, 1000), (0.0, 100)]
    for estimator in ("ml", "wlsmv")
]

type _Sample = tuple[lv.Model, pd.DataFrame, str]


def _draw(rng: np.random.Generator, shift: float, n_focal: int, estimator: str) -> _Sample:
    # Least squares needs probit items; 1.7 makes their curves nearly those of the logit ones.
    link, slopes = "logit", _DISCRIMINATIONS
    if estimator != "ml":
        link, slopes = "probit", slopes / 1.7
    lines = ["theta ~ c(0, 0.5)*1"]
    for item, slope, locations in zip(_ITEMS, slopes, _LOCATIONS, strict=True):
        lines.append(f"theta =~ {slope}*{item}")
        for k, location in enumerate(locations, 1):
            moved = location + shift * (item in _SHIFTED)
            lines.append(f"{item} | c({slope * location}, {slope * moved})*t{k}")
    model = lv.grm(_ITEMS, link=link, group="group")
    population = model.replace(syntax="\n".join(lines))
    return model, population.simulate({"reference": 1000, "focal": n_focal}, rng), estimator


def _tests(sample: _Sample) -> pd.DataFrame:
    model, data, estimator = sample
    return model.fit(data, estimator).dif()[["flagged", "pvalue"]].reset_index()


STUDY = Study(_draw, {"dif": _tests}, _CONDITIONS)


def summarise(results: Results) -> pd.DataFrame:
    """A row per condition."""
    rows = {}
    for (shift, *rest), tests in results.table.groupby(STUDY.factors, sort=False):
        shifted = _SHIFTED if shift else []
        flagged = tests.groupby("item")["flagged"].mean()
        clean = flagged.drop(shifted)
        rows[shift, *rest] = {
            **{f"finds_{item}": flagged[item] for item in shifted},
            "flags_clean": clean.mean(),
            "flags_worst_clean": clean.max(),
            "size": (tests["pvalue"][tests["item"].isin(clean.index)] < 0.05).mean(),
        }
    return pd.DataFrame(rows).T.rename_axis(STUDY.factors)
