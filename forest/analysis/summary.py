"""A forest in words and small tables: the pieces, and the text that joins them."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from forest.averaging import ROOT
from forest.records import REASONS
from lvmodels.analysis import summary as of_fit

if TYPE_CHECKING:
    from forest.grown import GrownForest

_SHOWN = 10


def overview(grown: "GrownForest") -> pd.Series:
    """See `GrownForest.overview`."""
    people, method = grown.people()[0], grown.settings.method
    single = grown.ensemble.calibration(ROOT)
    scores, _, counts = grown.ensemble.average(people, method, None)
    scored = ~np.isnan(scores).all(axis=1)
    with np.errstate(invalid="ignore"):  # ML scores may be infinite
        moved = np.abs(
            grown.ensemble.average(people, method, single.shared_prior("fixed"))[0] - scores
        )
    moved = pd.DataFrame(moved / np.sqrt(single.distributions[0].cov.diagonal())).stack()
    naive = (
        single.score_values(people.values, people.group, method, None)[0]
        if grown.root.admissible
        else scores * np.nan
    )
    agreement = (
        pd.DataFrame(scores).replace([np.inf, -np.inf], np.nan).corrwith(pd.DataFrame(naive))
    )
    return pd.Series(
        {
            "relevant": (counts > 0).sum(),
            "fallback": (scored & (counts == 0)).sum(),
            "unscored": (people.answered & ~scored).sum(),
            "no_answers": (~people.answered).sum(),
            "prior_shift_mean": moved.mean(),
            "prior_shift_largest": moved.max(),
            "correlation_with_single": agreement.min(),
        },
        dtype=float,
    )


def headline(grown: "GrownForest") -> str:
    """A few words that cost no computation."""
    relevant, n_trees = len(grown.ensemble.tiers[0]), grown.settings.n_trees
    n_leaves = len(grown.trees.leaves)
    leaves = "1 leaf" if n_leaves == 1 else f"{n_leaves:,} distinct leaves"
    people = f"{grown.trees.nodes[0].n:,} people"
    return f"{of_fit.counted(n_trees, 'tree')} on {people}: {leaves}, {relevant:,} relevant"


def facts(grown: "GrownForest") -> pd.Series:
    """What was done and found, as a phrase per topic."""
    settings, numbers, single = grown.settings, grown.overview, of_fit.facts(grown.root)
    tested = (
        settings.parameters
        if isinstance(settings.parameters, str)
        else ", ".join(settings.parameters)
    )
    tested = {"all": "all parameters", "items": "item parameters, net of the trait"}.get(
        tested, tested
    )
    checks = f"stable along every covariate and RMSEA at most {settings.rmsea:g}"
    checks += f", with confidence {settings.confidence:g}" * bool(
        settings.confidence and grown.leaves["confidence"].count()
    )
    size = "at least" if settings.subsample == 1 else "about, or above,"
    found = {
        topic: single[topic]
        for topic in ("Estimator", "Rows", "Design", "Groups")
        if topic in single
    }
    found |= {
        "Single model": "; ".join(single[topic] for topic in ("Test", "Fit") if topic in single),
        "Forest": f"{headline(grown)} (seed {settings.seed})",
        "Splits": f"on {tested}, into leaves of {size} {settings.min_leaf}",
        "Relevant": checks
        if settings.check_leaves
        else "every leaf with estimates; none was checked",
        "Rejected": ", ".join(f"{n:,} for {why}" for why, n in rejections(grown).items()) or "none",
        "Scored": _shares(numbers),
        "Scale": " ".join(grown.link.describe()),
    }
    if np.isfinite(numbers["prior_shift_mean"]):
        found["Scores"] = (
            f"{settings.method.upper()} with each subgroup's own prior. One fixed prior would "
            f"move them by {numbers['prior_shift_mean']:.2f} SD on average and "
            f"{numbers['prior_shift_largest']:.2f} at most. They correlate "
            f"{numbers['correlation_with_single']:.3f} with the single model's."
        )
    return pd.Series(found, name="forest")


def rejections(grown: "GrownForest") -> pd.Series:
    """How many distinct leaves were rejected, by reason in words."""
    counts = grown.leaves["verdict"].value_counts()
    return pd.Series(
        {why: counts[verdict] for verdict, why in REASONS.items() if verdict in counts}, dtype=int
    )


def covariate_table(grown: "GrownForest") -> pd.DataFrame:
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


def summary(grown: "GrownForest") -> of_fit.Text:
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
    parts = (f"{title}\n{textwrap.indent(body, '  ')}" for title, body in sections.items())
    return of_fit.Text("\n\n".join([of_fit.aligned(facts(grown)), *parts]))


def _shares(numbers: pd.Series) -> str:
    answered = numbers[["relevant", "fallback", "unscored"]].sum()
    phrases = {"relevant": "in a relevant subgroup", "fallback": "by the fallback"}
    phrases |= {"unscored": "not at all"} if numbers["unscored"] else {}
    text = ", ".join(
        f"{numbers[k]:,.0f} ({numbers[k] / answered:.1%}) {how}" for k, how in phrases.items()
    )
    return text + f"; {numbers['no_answers']:,.0f} gave no answer" * bool(numbers["no_answers"])
