"""A forest in words and small tables: the pieces, and the text that joins them."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from forest.averaging import ROOT
from forest.records import REASONS
from forest.settings import Settings
from lvmodels.reporting import summary as of_fit

if TYPE_CHECKING:
    from forest.grown import GrownForest

_SHOWN = 10
_TESTED = {"all": "all parameters", "items": "item parameters, net of the trait"}


def overview(grown: GrownForest) -> pd.Series:
    """See `GrownForest.overview`."""
    people, method = grown.people()[0], grown.settings.method
    single = grown.ensemble.calibration(ROOT)
    scores, _, counts = grown.ensemble.average(people, method, None)
    scored = ~np.isnan(scores).all(axis=1)
    under_one_prior = grown.ensemble.average(people, method, single.shared_prior("pooled"))[0]
    with np.errstate(invalid="ignore"):  # ML scores may be infinite
        in_sds = (under_one_prior - scores) / np.sqrt(single.population.cov.diagonal())
    moved, agreement = pd.Series(np.abs(in_sds).ravel()), np.nan
    if grown.root.admissible:
        by_single = single.score_values(people.values, people.group, method, None)[0]
        finite = pd.DataFrame(scores).where(np.isfinite(scores))
        agreement = finite.corrwith(pd.DataFrame(by_single)).min()
    return pd.Series(
        {
            "relevant": (counts > 0).sum(),
            "fallback": (scored & (counts == 0)).sum(),
            "unscored": (people.answered & ~scored).sum(),
            "no_answers": (~people.answered).sum(),
            "prior_shift_mean": moved.mean(),
            "prior_shift_largest": moved.max(),
            "correlation_with_single": agreement,
        },
        dtype=float,
    )


def headline(grown: GrownForest) -> str:
    """A few words that cost no computation."""
    relevant, n_trees = len(grown.ensemble.tiers[0]), grown.settings.n_trees
    n_leaves = len(grown.trees.leaves)
    leaves = "1 leaf" if n_leaves == 1 else f"{n_leaves:,} distinct leaves"
    people = f"{grown.trees.nodes[0].n:,} people"
    return f"{of_fit.counted(n_trees, 'tree')} on {people}: {leaves}, {relevant:,} relevant"


def facts(grown: GrownForest) -> pd.Series:
    """What was done and found, as a phrase per topic."""
    settings, numbers, single = grown.settings, grown.overview, of_fit.facts(grown.root)
    shared = ("Estimator", "Rows", "Design", "Groups")
    found = {topic: single[topic] for topic in shared if topic in single} | {
        "Single model": "; ".join(single[topic] for topic in ("Test", "Fit") if topic in single),
        "Forest": f"{headline(grown)} (seed {settings.seed})",
        "Splits": _splitting(settings),
        "Relevant": _checks(grown),
        "Rejected": ", ".join(f"{n:,} for {why}" for why, n in rejections(grown).items()) or "none",
        "Scored": _shares(numbers),
        "Scale": " ".join(grown.link.describe()),
    }
    if np.isfinite(numbers["prior_shift_mean"]):
        found["Scores"] = (
            f"{settings.method.upper()} with each subgroup's own prior. One common prior would "
            f"move them by {numbers['prior_shift_mean']:.2f} SD on average and "
            f"{numbers['prior_shift_largest']:.2f} at most. They correlate "
            f"{numbers['correlation_with_single']:.3f} with the single model's."
        )
    return pd.Series(found, name="forest")


def rejections(grown: GrownForest) -> pd.Series:
    """How many distinct leaves were rejected, by reason in words."""
    counts = grown.leaves["verdict"].value_counts()
    return pd.Series(
        {why: counts[verdict] for verdict, why in REASONS.items() if verdict in counts}, dtype=int
    )


def covariate_table(grown: GrownForest) -> pd.DataFrame:
    """By covariate: how it was typed, its importance, and what mostly drives its splits."""
    kinds = {covariate.name: covariate.kind for covariate in grown.space.covariates}
    table = grown.importance
    mostly = {
        name: ", ".join(shares[shares >= 0.5].sort_values(ascending=False, kind="stable").index)
        for name, shares in grown.drivers.iterrows()
    }
    return table.assign(
        type=[kinds[name] for name in table.index],
        differs_in=[mostly.get(name, "") for name in table.index],
    )[["type", *table.columns, "differs_in"]]


def summary(grown: GrownForest) -> of_fit.Text:
    """Everything above; see `GrownForest.summary`."""
    calibration, subgroups = grown.root.calibration, grown.subgroups
    title = f"Relevant subgroups, most often found first ({len(subgroups):,} in all)"
    columns = ["n", "rmsea", "n_trees", *subgroups.columns[subgroups.columns.str.endswith("_mean")]]
    if subgroups.empty:
        title = "No subgroup passed the checks. The leaves most often found"
        subgroups, columns = grown.leaves, ["n", "rmsea", "n_trees", "verdict"]
    shown = subgroups[[*columns, "rule"]].head(_SHOWN)
    sections = {
        "Items": of_fit.printed(of_fit.item_table(calibration).reset_index()),
        "Direction": of_fit.aligned(of_fit.directions(calibration)),
        "Covariates": of_fit.printed(covariate_table(grown).reset_index()),
        title: of_fit.printed(shown.reset_index()),
    }
    return of_fit.document(facts(grown), sections)


def _splitting(settings: Settings) -> str:
    chosen = settings.parameters
    tested = _TESTED.get(chosen, chosen) if isinstance(chosen, str) else ", ".join(chosen)
    size = "at least" if settings.subsample == 1 else "about, or above,"
    return f"on {tested}, into leaves of {size} {settings.min_leaf}"


def _checks(grown: GrownForest) -> str:
    settings = grown.settings
    if not settings.check_leaves:
        return "every leaf with estimates; none was checked"
    text = f"stable along every covariate and RMSEA at most {settings.rmsea:g}"
    if settings.confidence and grown.leaves["confidence"].count():
        text += f", with confidence {settings.confidence:g}"
    return text


def _shares(numbers: pd.Series) -> str:
    answered = numbers[["relevant", "fallback", "unscored"]].sum()
    phrases = {"relevant": "in a relevant subgroup", "fallback": "by the fallback"}
    if numbers["unscored"]:
        phrases["unscored"] = "not at all"
    text = ", ".join(
        f"{numbers[basis]:,.0f} ({numbers[basis] / answered:.1%}) {how}"
        for basis, how in phrases.items()
    )
    if numbers["no_answers"]:
        text += f"; {numbers['no_answers']:,.0f} gave no answer"
    return text
