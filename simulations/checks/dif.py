"""How often `fit.dif()` flags shifted and clean items.

Two groups of 1,000 differ by 0.5 SD in the trait. Of ten graded items, 1 and 6 have their
locations shifted by 0.5 in the second group, or none has and that group has only 100 people. `size`
is the share of clean items whose unadjusted p-value is below .05.
"""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import lvmodels as lv

REPLICATIONS = 100

_ITEMS = [f"y{j}" for j in range(1, 11)]
_SHIFTED = ["y1", "y6"]
_DISCRIMINATIONS = np.array([1.5, 1.2, 1.8, 1.0, 2.0, 1.3, 1.6, 1.1, 1.9, 1.4])
_LOCATIONS = np.array([-1.5, -0.5, 0.5, 1.5]) + np.linspace(-0.4, 0.4, 10)[:, None]
#: The shift, the estimator and the size of the second group.
_CONDITIONS = {
    "two shifted, marginal ML": (0.5, "ml", 1000),
    "two shifted, WLSMV": (0.5, "wlsmv", 1000),
    "none shifted, 100 people, marginal ML": (0.0, "ml", 100),
    "none shifted, 100 people, WLSMV": (0.0, "wlsmv", 100),
}


def run(replications: int, seed: int, n_jobs: int) -> pd.DataFrame:
    """A row per condition."""
    rows = {}
    for c, (name, (shift, estimator, n)) in enumerate(_CONDITIONS.items()):
        tasks = (delayed(_tests)(shift, estimator, n, [seed, c, r]) for r in range(replications))
        tests = pd.concat(Parallel(n_jobs)(tasks))
        flagged = tests["flagged"].groupby("item").mean()
        clean = [item for item in _ITEMS if not (shift and item in _SHIFTED)]
        rows[name] = {
            **{f"finds_{item}": flagged[item] if shift else np.nan for item in _SHIFTED},
            "flags_clean": flagged[clean].mean(),
            "flags_worst_clean": flagged[clean].max(),
            "size": (tests.loc[clean, "pvalue"] < 0.05).mean(),
        }
    return pd.DataFrame(rows).T


def _tests(shift: float, estimator: str, n: int, seed: list[int]) -> pd.DataFrame:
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
    data = population.simulate({"reference": 1000, "focal": n}, np.random.default_rng(seed))
    return model.fit(data, estimator).dif()
