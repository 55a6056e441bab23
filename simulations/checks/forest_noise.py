"""What the default forest finds where there is nothing to find.

`noise`: one population and 30 covariates of noise. `real differences`: the group-gap design without
bias, splitting on the items only. `misfit`: a population RMSEA of .10 in every subgroup, with
covariates that shift only the trait's mean; `unguarded` is the share that confidence=0 would call
relevant.
"""

import numpy as np
import pandas as pd

from forest import LVForest, LVTree
from simulations import Results, Study, cross, designs

REPLICATIONS = 200

type _Sample = tuple[str, designs.Survey, int]


def _draw(rng: np.random.Generator, design: str) -> _Sample:
    if design == "noise":
        survey = designs.simulation3(rng, n_triples=10)
    else:
        survey = designs.misfit(rng) if design == "misfit" else designs.group_gap(rng)
    return design, survey, int(rng.integers(2**31))


def _outcomes(sample: _Sample) -> dict[str, float]:
    design, survey, seed = sample
    parameters = "items" if design == "real differences" else "all"
    forest = LVForest(
        survey.model, survey.covariates, seed=seed, parameters=parameters, progress=False
    )
    grown = forest.fit(survey.data)
    scores = grown.scores()
    if design != "misfit":
        tree = LVTree(survey.model, survey.covariates, parameters=parameters).fit(survey.data)
        return {
            "tree_splits": float(len(tree.splits) > 0),
            "correlation": scores["eta"].corr(grown.root.scores()["eta"]),
        }
    passed = grown.leaves.index[grown.leaves["verdict"].isin(["relevant", "chance"])]
    covered = {row for leaf in passed for row in grown.members(leaf).index}
    return {
        "relevant": (scores["basis"] == "relevant").mean(),
        "unguarded": len(covered) / len(scores),
        "rmsea": grown.root.measures["rmsea"],
    }


STUDY = Study(_draw, {"forest": _outcomes}, cross(design=["noise", "real differences", "misfit"]))


def summarise(results: Results) -> pd.DataFrame:
    """A row per design and outcome."""
    outcomes = ["tree_splits", "correlation", "relevant", "unguarded", "rmsea"]
    by_design = results.table.groupby("design", sort=False)[outcomes].agg(["mean", "sem", "min"])
    return by_design.stack(level=0).dropna(how="all")
