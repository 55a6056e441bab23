"""Whether item bias leaks into a real difference between groups, in the group-gap design.

The gap is the difference between the groups' mean scores over the SD of all scores. `moved` is how
far the bias moved it, on the same traits. `ahead` is the forest's correlation with the trait less
the single model's, and `worst` its lowest value in any data set.
"""

import numpy as np
import pandas as pd

from forest import LVForest
from lvmodels.arrays import Floats
from simulations import Study, designs

REPLICATIONS = 50

_BIASED = [(), (0,), (1,), (2,), (3,), (4,), (5,), (0, 1), (2, 4)]


def run(replications: int, seed: int, n_jobs: int) -> pd.DataFrame:
    """A row per set of biased items."""
    study = Study(lambda rng: int(rng.integers(2**31)), {"both": _outcomes})
    by_items = study.run(replications, seed=seed, n_jobs=n_jobs).table.groupby("biased", sort=False)
    means = by_items[
        ["true_gap", "single_gap", "single_moved", "forest_gap", "forest_moved", "ahead"]
    ].mean()
    return means.assign(worst=by_items["ahead"].min())


def _outcomes(seed: int) -> pd.DataFrame:
    rows = []
    for biased in _BIASED:
        survey = designs.group_gap(np.random.default_rng(seed), biased)
        grown = LVForest(survey.model, survey.covariates, seed=seed, progress=False).fit(
            survey.data
        )
        forest, single = (fit.scores()["eta"].to_numpy() for fit in (grown, grown.root))
        trait = pd.Series(survey.trait)
        rows.append(
            {
                "biased": ", ".join(survey.items[j] for j in biased) or "none",
                "true_gap": _gap(survey.trait, survey),
                "single_gap": _gap(single, survey),
                "forest_gap": _gap(forest, survey),
                "ahead": pd.Series(forest).corr(trait) - pd.Series(single).corr(trait),
            }
        )
    table = pd.DataFrame(rows)
    return table.assign(
        **{f"{n}_moved": table[f"{n}_gap"] - table.at[0, f"{n}_gap"] for n in ("single", "forest")}
    )


def _gap(scores: Floats, survey: designs.Survey) -> float:
    second = (survey.data["group"] == 1).to_numpy()
    return float((scores[second].mean() - scores[~second].mean()) / scores.std())
