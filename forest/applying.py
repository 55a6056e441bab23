"""Scoring new rows with whatever a file holds, for `lvmodels score`."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from forest.analysis import summary as of_forest
from forest.saving import load_forest
from lvmodels.analysis import summary as of_fit
from lvmodels.commands.options import ScoreOptions
from lvmodels.errors import ModelError
from lvmodels.fit import Fit
from lvmodels.saving.loading import load

if TYPE_CHECKING:
    from lvmodels.bayes.posterior import Posterior


def apply_saved(
    path: Path, kind: str, data: pd.DataFrame, scoring: ScoreOptions
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The scores, and a phrase per topic on how they were made."""
    if kind == "forest":
        grown, how = load_forest(path), scoring.of_forest
        how["method"] = how["method"] or grown.settings.method
        scores, source = grown.scores(data, **how), f"forest of {of_forest.headline(grown)}"
    elif isinstance(saved := load(path), Fit):
        how = scoring.of_fit
        scores, source = saved.scores(data, **how), f"fit of {of_fit.headline(saved)}"
    else:
        how = scoring.of_fit
        scores, source = _posterior_scores(saved, data, scoring), " ".join(repr(saved).split())
    rows = f"{scores.iloc[:, 0].notna().sum():,} of {len(data):,} scored"
    if kind == "forest":
        rows += f", {(scores['basis'] == 'relevant').sum():,} of them in a relevant subgroup"
    made = how["method"].upper()
    if scoring.within_group:
        made += " within each group only"
    elif how["method"] in ("eap", "map"):
        made += f" with prior {how['prior']!r}"
    return scores, {"Source": source[0].upper() + source[1:], "Rows": rows, "Scores": made}


def _posterior_scores(post: "Posterior", data: pd.DataFrame, scoring: ScoreOptions) -> pd.DataFrame:
    how = scoring.of_fit
    if how.pop("method") != "eap":
        raise ModelError("A posterior's scores are posterior means; leave --method out.")
    found = post.scores(data, **how)
    endings = {"score": "", "sd": "_se", "lower": "_lower", "upper": "_upper"}
    columns = {
        factor + ending: found[name].sel(factor=factor).to_numpy()
        for factor in post.model.factors
        for name, ending in endings.items()
    }
    return pd.DataFrame(columns, data.index)
