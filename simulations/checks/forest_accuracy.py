"""The default forest on the first paper's Simulations 1 (500 trees) and 2 (20 trees).

`behind` is the Spearman correlation with the trait of one model per true subgroup, less the
forest's. `covered` is the share of true traits within the nominal 90% interval.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from forest import LVForest
from simulations import Results, Study, cross, designs

REPLICATIONS = 10

type _Sample = tuple[designs.Survey, int, int]


def _draw(rng: np.random.Generator, simulation: int) -> _Sample:
    survey = designs.simulation1(rng) if simulation == 1 else designs.simulation2(rng)
    return survey, 500 if simulation == 1 else 20, int(rng.integers(2**31))


def _outcomes(sample: _Sample) -> dict[str, float]:
    survey, n_trees, seed = sample
    model, trait = survey.papers_model, pd.Series(survey.trait)
    forest = LVForest(model, survey.covariates, n_trees=n_trees, seed=seed, progress=False)
    scores = forest.fit(survey.data).scores()
    ideal = pd.concat(model.fit(rows).scores() for _, rows in survey.data.groupby(survey.subgroup))
    correlation = trait.corr(scores["eta"], "spearman")
    return {
        "relevant": (scores["basis"] == "relevant").mean(),
        "scored": scores["eta"].notna().mean(),
        "correlation": correlation,
        "behind": trait.corr(ideal["eta"], "spearman") - correlation,
        "covered": ((scores["eta"] - trait).abs() < ndtri(0.95) * scores["eta_se"]).mean(),
    }


STUDY = Study(_draw, {"forest": _outcomes}, cross(simulation=[1, 2]))


def summarise(results: Results) -> pd.DataFrame:
    """A row per simulation and outcome."""
    outcomes = ["relevant", "scored", "correlation", "behind", "covered"]
    by_simulation = results.table.groupby("simulation")[outcomes]
    return by_simulation.agg(["mean", "sem", "min", "max"]).stack(level=0)
