"""What the default forest finds where there is nothing to find.

`noise`: one population and 30 covariates of noise. `real differences`: the group-gap design without
bias, splitting on the items only. `misfit`: a population RMSEA of .10 in every subgroup, with
covariates that shift only the trait's mean; `unguarded` is the share that confidence=0 would call
relevant.
"""

import numpy as np
import pandas as pd

from forest import LVForest, LVTree
from simulations import Study, designs

REPLICATIONS = 200

type Sample = tuple[str, designs.Survey, int]


def run(replications: int, seed: int, n_jobs: int) -> pd.DataFrame:
    """A row per design and outcome."""
    conditions = [{"design": name} for name in ("noise", "real differences", "misfit")]
    table = (
        Study(_draw, {"forest": _outcomes}, conditions)
        .run(replications, seed=seed, n_jobs=n_jobs)
        .table
    )
    outcomes = ["tree_splits", "correlation", "relevant", "unguarded", "rmsea"]
    found = table.groupby("design", sort=False)[outcomes].agg(["mean", "sem", "min"])
    return found.stack(level=0).dropna(how="all")


def _draw(rng: np.random.Generator, design: str) -> Sample:
    if design == "noise":
        survey = designs.simulation3(rng, n_triples=10)
    else:
        survey = designs.misfit(rng) if design == "misfit" else designs.group_gap(rng)
    return design, survey, int(rng.integers(2**31))


def _outcomes(sample: Sample) -> dict[str, float]:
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
