"""A grown forest."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from forest.analysis import explaining, follow_up, summary
from forest.averaging import ROOT, Ensemble, People
from forest.records import Trees
from forest.rules import CovariateSpace
from forest.scale.linking import Link
from forest.settings import Settings
from lvmodels.errors import ModelError
from lvmodels.fit import Fit
from lvmodels.scoring.calibration import score_frame
from lvmodels.scoring.priors import Prior

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from lvmodels.bayes.posterior import Posterior


@dataclass(repr=False, eq=False)
class GrownForest:
    """Subgroups, and the scores that follow from them.

    Attributes
    ----------
    settings
        As given, with the seed, the estimator and `min_leaf` filled in.
    root
        The one model fitted to everyone.
    link
        How the leaves were put on one scale; `link.table` shows the items that it rests on.
    """

    settings: Settings
    root: Fit
    space: CovariateSpace
    trees: Trees
    link: Link

    @cached_property
    def ensemble(self) -> Ensemble:
        """The leaves' models, on the forest's scale."""
        return Ensemble(self.settings, self.root, self.trees, self.link)

    def people(self, data: pd.DataFrame | None = None) -> tuple[People, pd.Index]:
        """New or fitted rows, encoded for the trees."""
        data = self.root.problem.data if data is None else data
        codebook = self.root.problem.codebook
        values = codebook.values(data)
        return People(self.space.numbers(data), values, codebook.groups(data, values)), data.index

    def scores(
        self, data: pd.DataFrame | None = None, method: str | None = None, prior: Prior = "group"
    ) -> pd.DataFrame:
        """Each person's score, averaged over their subgroups, on the data's index.

        Parameters
        ----------
        data
            New rows, with the items and covariates; by default the fitted ones.
        method
            As in `Fit.scores`; by default the settings'.
        prior
            ``"group"`` is each subgroup's own trait distribution. ``"fixed"``, ``"pooled"`` and
            ``(mean, sd)`` give everyone the same, as they do for the model fitted to everyone.

        Returns
        -------
        The score and standard error on each factor; `basis`, which is ``"relevant"`` for people in
        a subgroup that passed the checks, ``"fallback"`` for those scored from their other leaves
        and ``"none"`` without a score; and `n_subgroups`, the relevant subgroups they are in.
        """
        people, index = self.people(data)
        shared = self.ensemble.calibration(ROOT).shared_prior(prior)
        scores, errors, counts = self.ensemble.average(
            people, method or self.settings.method, shared
        )
        basis = np.select(
            [counts > 0, ~np.isnan(scores).all(axis=1)], ["relevant", "fallback"], "none"
        )
        frame = score_frame(self.settings.model.factors, scores, errors, index)
        return frame.assign(basis=basis, n_subgroups=counts)

    @cached_property
    def leaves(self) -> pd.DataFrame:
        """Every distinct leaf, with its `verdict` and the `detail` behind it."""
        nodes = self.trees.nodes
        table = pd.DataFrame(
            {
                "rule": self.space.describe(nodes[leaf.node].rule),
                "n": nodes[leaf.node].n,
                "rmsea": leaf.fit.test.rmsea if leaf.fit.test else np.nan,
                "n_trees": len(leaf.trees),
                "stability_pvalue": leaf.fit.pvalue,
                "confidence": leaf.fit.confidence,
                "verdict": leaf.fit.verdict,
                "detail": leaf.fit.detail,
            }
            for leaf in self.trees.leaves
        )
        return table.rename_axis("leaf").sort_values(
            ["n_trees", "n"], ascending=False, kind="stable"
        )

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """The relevant leaves, most often found first, with each factor's mean and SD in them."""
        table = self.leaves.query("verdict == 'relevant'").drop(columns=["verdict", "detail"])
        own = [self.ensemble.distribution(leaf) for leaf in table.index]
        for f, factor in enumerate(self.settings.model.factors):
            table[f"{factor}_mean"] = np.array([normal.mean[f] for normal in own])
            table[f"{factor}_sd"] = np.sqrt([normal.cov[f, f] for normal in own])
        return table

    @cached_property
    def splits(self) -> pd.DataFrame:
        """Every distinct split, with the items or trait moments that drive it."""
        splits, describe = self.trees.splits, self.space.describe
        nodes = [self.trees.nodes[split.node] for split in splits]
        cuts, names = [split.cut for split in splits], self.space.names
        columns = {
            "node": [describe(node.rule) for node in nodes],
            "covariate": [names[cut.left.covariate] for cut in cuts],
            "left": [describe((cut.left,)) for cut in cuts],
            "right": [describe((cut.right,)) for cut in cuts],
            "n": [node.n for node in nodes],
            "n_trees": [len(split.trees) for split in splits],
            "pvalue": np.exp([cut.log_pvalue for cut in cuts]),
            "gain": [cut.gain for cut in cuts],
            "drivers": [", ".join(cut.drivers) for cut in cuts],
        }
        return pd.DataFrame(columns).rename_axis("split")

    @cached_property
    def overview(self) -> pd.Series:
        """How many people were scored on each basis, and how far the prior moves their scores."""
        return summary.overview(self)

    def summary(self) -> str:
        """What was done, who was scored how, why leaves were rejected, and the subgroups."""
        return summary.summary(self)

    def __repr__(self) -> str:
        return f"<GrownForest of {summary.headline(self)}>"

    def _repr_html_(self) -> str:
        from forest.report import forest_display

        return forest_display(self)

    def members(self, leaf: int, data: pd.DataFrame | None = None) -> pd.DataFrame:
        """The rows that meet the rule of a leaf, which is an index of `subgroups` or `leaves`."""
        if leaf not in self.leaves.index:
            raise ModelError(f"The leaves are numbered 0 to {len(self.leaves) - 1}, not {leaf!r}.")
        data = self.root.problem.data if data is None else data
        found = dict(self.trees.members([leaf], self.space.numbers(data)))
        return data.iloc[found.get(leaf, [])]

    def sample(self, leaf: int, **options: Any) -> Posterior:
        """The posterior of the model in one subgroup, on its own scale; see `Model.sample`."""
        problem = self.root.problem
        if problem.weights or problem.cluster:
            raise ModelError("A posterior cannot honour this forest's weights or clusters.")
        return self.settings.model.sample(self.members(leaf), **options)

    def plausible_values(
        self, n_draws: int = 5, data: pd.DataFrame | None = None, seed: int | None = None
    ) -> xr.DataArray:
        """Random draws of each person's factors, under their subgroups' priors.

        They count as conditioned on the covariates that at least half the trees split on.
        """
        from forest.analysis.plausible import plausible_values

        return plausible_values(self, n_draws, data, seed)

    @cached_property
    def importance(self) -> pd.DataFrame:
        """By covariate: its share of the splits' LM statistics beyond chance, and of the trees."""
        return explaining.importance(self)

    @cached_property
    def drivers(self) -> pd.DataFrame:
        """Covariates x items and trait moments: the share of the splits that each drives."""
        return explaining.drivers(self)

    def partial_dependence(self, covariate: str, data: pd.DataFrame | None = None) -> pd.DataFrame:
        """The mean parameters, over people and trees, if all had each value of a covariate."""
        return explaining.partial_dependence(self, covariate, data)

    def coverage(self, data: pd.DataFrame | None = None) -> pd.Series:
        """The share of people in a relevant subgroup of the first 1, 2, ... trees."""
        return explaining.coverage(self, data)

    def independence_tests(self, top: int | None = 20) -> pd.DataFrame:
        """dHSIC p-values of score against each covariate, within the `top` subgroups.

        They are unweighted and unadjusted, and NaN where a covariate is constant.
        """
        return follow_up.independence_tests(self, top)

    def regressions(self) -> pd.DataFrame:
        """The single model's and the forest's scores, each regressed on one covariate at a time.

        A slope is per unit, per level of an ordinal covariate, or per year of a date.
        """
        return follow_up.regressions(self)

    def plot_tree(self, number: int = 0) -> Figure:
        """Draw one tree, with what drives each split and each leaf's verdict."""
        from forest.analysis import plots

        return plots.tree(self, number)

    def plot_importance(self) -> Figure:
        """Draw `importance`."""
        from forest.analysis import plots

        return plots.importance(self.importance)

    def plot_coverage(self, data: pd.DataFrame | None = None) -> Figure:
        """Draw `coverage`."""
        from forest.analysis import plots

        return plots.coverage(self.coverage(data))

    def plot_partial_dependence(self, covariate: str, data: pd.DataFrame | None = None) -> Figure:
        """Draw `partial_dependence`."""
        from forest.analysis import plots

        return plots.partial_dependence(self, self.partial_dependence(covariate, data))

    def save(self, path: str | Path, include_data: bool = False) -> None:
        """Write the forest to a file that `LVForest.load` reads; without the rows unless asked."""
        from forest.saving import save_forest

        save_forest(self, path, include_data)

    def report(self, path: str | Path) -> None:
        """Write a self-contained HTML report."""
        from forest.report import write_report

        write_report(self, path)
