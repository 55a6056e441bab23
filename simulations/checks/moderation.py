"""Moderated models and default forests on surveys with planted bias.

`rms` and `systematic` are the gaps to the best possible scores, in trait SDs. `found` is the share
of biased item-covariate pairs that are flagged, `false` the share of flags on other pairs, and
`any` the share of data sets with a flag. `covered` is for the adjusted gaps' 95% `intervals`.
"""

import numpy as np
import pandas as pd

import lvmodels as lv
from forest import LVForest
from simulations import Results, Study, cross
from simulations.moderation_designs import DESIGNS, INTERACTING, Planted, planted

REPLICATIONS = 25


def _survey(rng: np.random.Generator, design: str) -> Planted:
    return planted(design, rng)


def _outcomes(survey: Planted) -> pd.DataFrame:
    model = lv.grm(survey.items)
    # A forest's scores and bias do not depend on its number of trees.
    grown = LVForest(model, survey.covariates, n_trees=1, seed=1, progress=False).fit(survey.data)
    moderated = model.moderate(survey.data, survey.covariates)
    rows = []
    for name, result in (("one model", grown.root), ("moderated", moderated), ("forest", grown)):
        rms, systematic = survey.errors(result.scores(prior="group")["theta"].to_numpy())
        row = {"model": name, "rms": rms, "systematic": systematic}
        rows.append(row if isinstance(result, lv.Fit) else row | _judged(result.bias(), survey))
    return pd.DataFrame(rows)


def _judged(bias: lv.Bias, survey: Planted) -> dict[str, int]:
    flagged = bias.items[bias.items["flagged"]]
    pairs = set(zip(flagged["item"], flagged["covariate"], strict=True))
    contrasts = bias.gaps[["covariate", "level", "reference"]].to_numpy()
    truth = np.array([survey.true_gap(*contrast) for contrast in contrasts])
    return {
        "biased": len(survey.biased),
        "flags": len(pairs),
        "hits": len(pairs & survey.biased),
        "any": int(bool(pairs)),
        "intervals": len(truth),
        "inside": int(((bias.gaps["lower"] <= truth) & (truth <= bias.gaps["upper"])).sum()),
    }


STUDY = Study(_survey, {"all": _outcomes}, cross(design=[*DESIGNS, *INTERACTING]))


def summarise(results: Results) -> pd.DataFrame:
    """A row per design and model."""
    by_model = results.table.groupby(["design", "model"], sort=False)
    totals = by_model[["biased", "flags", "hits", "intervals", "inside"]].sum()
    return (
        by_model[["rms", "systematic", "any"]]
        .mean()
        .assign(
            found=totals["hits"] / totals["biased"],
            false=1 - totals["hits"] / totals["flags"],
            covered=totals["inside"] / totals["intervals"],
            intervals=totals["intervals"],
        )
    )
