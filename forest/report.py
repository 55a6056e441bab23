"""A forest as a report and in a notebook."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from forest.analysis import summary
from forest.records import REASONS
from lvmodels.reporting.fit_report import measurement
from lvmodels.reporting.pages import render, write_page
from lvmodels.scoring.priors import Prior

if TYPE_CHECKING:
    from forest.grown import GrownForest

_MOST_SUBGROUPS = 200
_MOST_DRAWN_LEAVES = 24


def write_report(grown: GrownForest, path: str | Path, prior: Prior = "group") -> None:
    """See `GrownForest.report`. It describes the scores that `prior` gives."""
    write_page(
        path,
        "forest",
        "forest.html",
        **_tables(grown),
        rejections=summary.rejections(grown).rename_axis("reason").reset_index(name="leaves"),
        prior_note=prior_note(prior),
        plots=_plots(grown, prior),
    )


def forest_display(grown: GrownForest) -> str:
    """The summary as HTML for a notebook."""
    return render("forest", "forest_display.html", **_tables(grown))


def prior_note(prior: Prior) -> str:
    """What to add to a summary, which speaks of the default prior, if another was used."""
    note = f"As asked, the scores written use the prior {prior!r}, not each subgroup's own."
    return "" if prior == "group" else note


def _tables(grown: GrownForest) -> dict[str, Any]:
    subgroups, columns = grown.subgroups, ["rule", "n", "rmsea", "n_trees"]
    if subgroups.empty:
        shown = grown.leaves[columns].assign(rejected_for=grown.leaves["verdict"].map(REASONS))
    else:
        moments = {
            f"{factor}_{moment.lower()}": f"{moment} of {factor}"
            for factor in grown.root.model.factors
            for moment in ("Mean", "SD")
        }
        shown = subgroups[[*columns, *moments]].rename(columns=moments)
    return measurement(grown.root) | {
        "grown": grown,
        "headline": summary.headline(grown),
        "facts": summary.facts(grown),
        "covariates": summary.covariate_table(grown).reset_index(),
        "subgroups": shown.head(_MOST_SUBGROUPS).reset_index(),
    }


def _plots(grown: GrownForest, prior: Prior) -> dict[str, Any]:
    from lvmodels.reporting.plots import score_histograms

    plots = {}
    leaves_of_first_tree = sum(0 in leaf.trees for leaf in grown.trees.leaves)
    if 1 < leaves_of_first_tree <= _MOST_DRAWN_LEAVES:
        plots["tree"] = grown.plot_tree(0)
    if grown.root.problem.has_data:
        scores = grown.scores(prior=prior)
        basis = scores["basis"].astype("category").cat.set_categories(["relevant", "fallback"])
        if basis.notna().any():
            plots["scores"] = score_histograms(scores[list(grown.root.model.factors)], basis)
    return plots
