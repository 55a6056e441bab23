"""A forest in words and small tables: the pieces, and the text that joins them."""

import textwrap

import numpy as np
import pandas as pd

from forest.explaining.diagnosis import Diagnosis
from forest.explaining.tables import Findings
from forest.reporting import answers
from forest.scoring.ensemble import Ensemble
from forest.settings import Settings
from forest.trees.records import REASONS
from lvmodels.partition import Bias, Presenter

_SHOWN = 10
_WIDTH = 94
_TESTED = {"all": "all parameters", "items": "item parameters, net of the trait"}


def presenter(ensemble: Ensemble) -> Presenter:
    """What shows the forest beside its model."""
    return Presenter(ensemble.root, "forest.reporting")


def headline(ensemble: Ensemble) -> str:
    """A few words that cost no computation."""
    relevant, n_trees = len(ensemble.tiers.relevant), ensemble.settings.n_trees
    n_leaves = len(ensemble.trees.leaves)
    leaves = "1 leaf" if n_leaves == 1 else f"{n_leaves:,} distinct leaves"
    people = f"{ensemble.trees.nodes[0].n:,} people"
    return f"{n_trees} tree{'s' * (n_trees != 1)} on {people}: {leaves}, {relevant:,} relevant"


def facts(findings: Findings) -> pd.Series:
    """What was done and found, as a phrase per topic."""
    ensemble, settings, numbers = findings.ensemble, findings.ensemble.settings, findings.overview
    phrases = presenter(ensemble).facts().to_dict() | {
        "Forest": f"{headline(ensemble)} (seed {settings.seed})",
        "Splits": _splitting(settings),
        "Relevant": _checks(findings),
        "Rejected": ", ".join(f"{n:,} for {why}" for why, n in rejections(findings).items())
        or "none",
        "Scored": _shares(numbers, ensemble.scores_by_moderation),
        "Scale": " ".join(findings.link.describe()),
    }
    if ensemble.is_moderated and not ensemble.scores_by_moderation:
        phrases["Leaves' scale"] = " ".join(ensemble.link.describe())  # the scores rest on it
    if np.isfinite(numbers["prior_shift_mean"]):
        how = "with each subgroup's"
        if ensemble.scores_by_moderation:
            how = "from the moderated model, with each person's"
        phrases["Scores"] = (
            f"{settings.method.upper()} {how} own prior. One common prior would "
            f"move them by {numbers['prior_shift_mean']:.2f} SD on average and "
            f"{numbers['prior_shift_largest']:.2f} at most. They correlate "
            f"{numbers['correlation_with_single']:.3f} with the single model's."
        )
    return pd.Series(phrases, name="forest")


def rejections(findings: Findings) -> pd.Series:
    """How many distinct leaves were rejected, by reason in words."""
    counts = findings.leaves["verdict"].value_counts()
    return pd.Series(
        {why: counts[verdict] for verdict, why in REASONS.items() if verdict in counts}, dtype=int
    )


def covariate_table(findings: Findings) -> pd.DataFrame:
    """By covariate: how it was typed, its importance, and what mostly drives its splits."""
    kinds = {covariate.name: covariate.kind for covariate in findings.ensemble.space.covariates}
    table = findings.importance
    mostly = {
        name: ", ".join(shares[shares >= 0.5].sort_values(ascending=False, kind="stable").index)
        for name, shares in findings.drivers.iterrows()
    }
    return table.assign(
        type=[kinds[name] for name in table.index],
        differs_in=[mostly.get(name, "") for name in table.index],
    )[["type", *table.columns, "differs_in"]]


def summary(findings: Findings) -> str:
    """The answer first, where there is a moderated model to give it; see `GrownForest.summary`."""
    showing, bias = presenter(findings.ensemble), findings.bias
    advice = {"Diagnosis": _advice(findings.diagnosis)} if findings.diagnosis else {}
    covariates = {"Covariates": covariate_table(findings).reset_index()}
    sections = advice | _subgroups(findings) | covariates
    if bias is None:
        return showing.text(facts(findings), sections)
    opening, tables = showing.bias_in_words(bias)
    opening["Did it help?"] = answers.did_it_help(findings.ensemble.correction.held_out)
    closing = {"What was done": facts(findings)}
    return showing.text(opening, {**tables, **_interactions(bias), **sections, **closing})


def _interactions(bias: Bias) -> dict[str, pd.DataFrame]:
    table = bias.interactions
    title = f"Further bias in subgroups, largest first ({len(table):,} in all)"
    columns = [*table.columns.drop("subgroup"), "subgroup"]
    return {title: table[columns].head(_SHOWN)} if len(table) else {}


def _subgroups(findings: Findings) -> dict[str, pd.DataFrame]:
    subgroups, n_shown = findings.subgroups, _SHOWN
    title = f"Relevant subgroups, most often found first ({len(subgroups):,} in all)"
    columns = ["n", "rmsea", "n_trees", *subgroups.columns[subgroups.columns.str.endswith("_mean")]]
    if subgroups.empty:
        title = "No subgroup passed the checks. The leaves most often found"
        subgroups, columns = findings.leaves, ["n", "rmsea", "n_trees", "verdict"]
        n_shown //= 2
    return {title: subgroups[[*columns, "rule"]].head(n_shown).reset_index()}


def _advice(diagnosis: Diagnosis) -> str:
    """The line is never wrapped, so that it can be copied."""
    return f"{textwrap.fill(diagnosis.explanation, _WIDTH)}\n  {diagnosis.line}".rstrip()


def _splitting(settings: Settings) -> str:
    chosen = settings.parameters
    tested = _TESTED.get(chosen, chosen) if isinstance(chosen, str) else ", ".join(chosen)
    size = "at least" if settings.subsample == 1 else "about, or above,"
    return f"on {tested}, into leaves of {size} {settings.min_leaf}"


def _checks(findings: Findings) -> str:
    settings = findings.ensemble.settings
    if not settings.check_leaves:
        return "every leaf with estimates; none was checked"
    text = f"stable along every covariate and RMSEA at most {settings.rmsea:g}"
    if settings.confidence and findings.leaves["confidence"].count():
        text += f", with confidence {settings.confidence:g}"
    return text


def _shares(numbers: pd.Series, by_moderation: bool) -> str:
    answered = numbers[["relevant", "fallback", "unscored"]].sum()
    others = "in none" if by_moderation else "by the fallback"
    phrases = {"relevant": "in a relevant subgroup", "fallback": others}
    if numbers["unscored"]:
        phrases["unscored"] = "not at all"
    text = ", ".join(
        f"{numbers[basis]:,.0f} ({numbers[basis] / answered:.1%}) {how}"
        for basis, how in phrases.items()
    )
    if numbers["no_answers"]:
        text += f"; {numbers['no_answers']:,.0f} gave no answer"
    return text
