"""A forest as a report and in a notebook."""

from pathlib import Path
from typing import Any

from forest.explaining.tables import Findings
from forest.reporting import answers, summary
from forest.scoring.ensemble import Ensemble
from forest.scoring.moderated import score_table
from forest.trees.records import REASONS
from lvmodels.partition import (
    Prior,
)

_MOST_SUBGROUPS = 200
_MOST_DRAWN_LEAVES = 24


def write_report(findings: Findings, path: str | Path, prior: Prior = "group") -> None:
    """See `GrownForest.report`. It describes the scores that `prior` gives."""
    summary.presenter(findings.ensemble).write_page(
        path,
        "forest.html",
        **_tables(findings),
        rejections=summary.rejections(findings).rename_axis("reason").reset_index(name="leaves"),
        answer=_answer(findings, with_plots=True),
        priors=answers.PRIORS,
        prior_note=prior_note(prior),
        plots=_plots(findings.ensemble, prior),
    )


def forest_display(findings: Findings) -> str:
    """The summary as HTML for a notebook."""
    context = _tables(findings) | {"answer": _answer(findings, with_plots=False)}
    return summary.presenter(findings.ensemble).html("forest_display.html", **context)


def prior_note(prior: Prior) -> str:
    """What to add to a summary, which speaks of the default prior, if another was used."""
    note = f"As asked, the scores written use the prior {prior!r}, not each person's own."
    return "" if prior == "group" else note


def _answer(findings: Findings, with_plots: bool) -> dict[str, Any] | None:
    if findings.bias is None:
        return None
    return summary.presenter(findings.ensemble).bias_for_pages(findings.bias, with_plots) | {
        "interactions": findings.bias.interactions,
        "help": answers.did_it_help(findings.ensemble.correction.held_out),
    }


def _tables(findings: Findings) -> dict[str, Any]:
    subgroups, columns = findings.subgroups, ["rule", "n", "rmsea", "n_trees"]
    if subgroups.empty:
        shown = findings.leaves[columns].assign(
            rejected_for=findings.leaves["verdict"].map(REASONS)
        )
    else:
        moments = {
            f"{factor}_{moment.lower()}": f"{moment} of {factor}"
            for factor in findings.ensemble.settings.model.factors
            for moment in ("Mean", "SD")
        }
        shown = subgroups[[*columns, *moments]].rename(columns=moments)
    return {
        "ensemble": findings.ensemble,
        "findings": findings,
        "headline": summary.headline(findings.ensemble),
        "facts": summary.facts(findings),
        "covariates": summary.covariate_table(findings).reset_index(),
        "subgroups": shown.head(_MOST_SUBGROUPS).reset_index(),
    }


def _plots(ensemble: Ensemble, prior: Prior) -> dict[str, Any]:
    from forest.reporting.plots import tree

    plots = {}
    leaves_of_first_tree = sum(0 in leaf.trees for leaf in ensemble.trees.leaves)
    if 1 < leaves_of_first_tree <= _MOST_DRAWN_LEAVES:
        plots["tree"] = tree(ensemble, 0)
    if ensemble.root.problem.has_data:
        scores = score_table(ensemble, None, None, prior)
        basis = scores["basis"].astype("category").cat.set_categories(["relevant", "fallback"])
        if basis.notna().any():
            plots["scores"] = summary.presenter(ensemble).histograms(scores, basis)
    return plots
