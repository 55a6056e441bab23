"""Whether item bias leaks into a real difference between groups, in the group-gap design.

The gap is the difference between the groups' mean scores over the SD of all scores. `moved` is how
far the bias moved it, on the same traits. `ahead` is the forest's correlation with the trait less
the single model's, and `worst` its lowest value in any data set.
"""

import numpy as np
import pandas as pd

from forest import LVForest
from lvmodels.arrays import Floats
from simulations import Results, Study, designs

REPLICATIONS = 50

_BIASED = [(), (0,), (1,), (2,), (3,), (4,), (5,), (0, 1), (2, 4)]


def _draw_seed(rng: np.random.Generator) -> int:
    """Every set of biased items starts from it, and so has the same people."""
    return int(rng.integers(2**31))


def _outcomes(seed: int) -> pd.DataFrame:
    rows = []
    for biased in _BIASED:
        survey = designs.group_gap(np.random.default_rng(seed), biased)
        settings = LVForest(survey.model, survey.covariates, seed=seed, progress=False)
        grown = settings.fit(survey.data)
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
    gaps = table[["single_gap", "forest_gap"]]
    table[["single_moved", "forest_moved"]] = gaps - gaps.iloc[0]
    return table


def _gap(scores: Floats, survey: designs.Survey) -> float:
    second = (survey.data["group"] == 1).to_numpy()
    return float((scores[second].mean() - scores[~second].mean()) / scores.std())


STUDY = Study(_draw_seed, {"both": _outcomes})


def summarise(results: Results) -> pd.DataFrame:
    """A row per set of biased items."""
    by_items = results.table.groupby("biased", sort=False)
    outcomes = ["true_gap", "single_gap", "single_moved", "forest_gap", "forest_moved", "ahead"]
    return by_items[outcomes].mean().assign(worst=by_items["ahead"].min())
