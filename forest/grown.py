"""A grown forest: the face that users see of an `Ensemble` and the functions over it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from forest.explaining import dependence, follow_up, tables
from forest.explaining.diagnosis import Diagnosis, diagnose
from forest.reporting import summary
from forest.scale.links import Link
from forest.scale.verdicts import ModeratedLink
from forest.scoring import moderated
from forest.scoring.ensemble import Ensemble
from forest.settings import Settings
from forest.trees.records import Trees
from forest.trees.rules import CovariateSpace
from lvmodels import Fit, ModelError
from lvmodels.partition import (
    Bias,
    Prior,
)

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from lvmodels import Posterior


@dataclass(repr=False, eq=False)
class GrownForest:
    """Subgroups, and the scores that follow from them.

    Attributes
    ----------
    settings
        As given, with the seed, the estimator and `min_leaf` filled in.
    root
        The one model fitted to everyone.
    link_of_leaves
        How the leaves were put on one scale.
    """

    settings: Settings
    root: Fit
    space: CovariateSpace
    trees: Trees
    link_of_leaves: Link

    @cached_property
    def ensemble(self) -> Ensemble:
        """The leaves' models, on the forest's scale."""
        return Ensemble(self.settings, self.root, self.space, self.trees, self.link_of_leaves)

    @cached_property
    def link(self) -> Link:
        """What comparisons rest on: `table` shows the items, and `is_trusted` gives the verdict."""
        if self.ensemble.is_moderated:
            return ModeratedLink.of(self.link_of_leaves, self.bias())
        return self.link_of_leaves

    def scores(
        self, data: pd.DataFrame | None = None, method: str | None = None, prior: Prior = "group"
    ) -> pd.DataFrame:
        """Each person's score and its error, on the data's index.

        Parameters
        ----------
        data
            New rows, with the items and covariates; by default the fitted ones.
        method
            As in `Fit.scores`; by default the settings'.
        prior
            ``"group"`` is that of people with the same covariates. ``"fixed"``, ``"pooled"`` and
            ``(mean, sd)`` give everyone the same, as they do for the model fitted to everyone.

        Returns
        -------
        The score and standard error on each factor; `basis`, which is ``"relevant"`` for people in
        a subgroup that passed the checks, ``"fallback"`` for the others
        and ``"none"`` without a score; and `n_subgroups`, the relevant subgroups they are in.
        """
        return moderated.score_table(self.ensemble, data, method, prior)

    def loglik(self, data: pd.DataFrame | None = None) -> pd.Series:
        """Each row's log-likelihood given its covariates; see `Fit.loglik`."""
        return moderated.loglik(self.ensemble, data)

    def bias(self) -> Bias:
        """Which items are biased along which covariate or in which subgroup, and the gaps left."""
        return self.ensemble.correction.moderation.bias

    @property
    def held_out(self) -> pd.DataFrame:
        """Did this help? The `gain` in log-likelihood per person, and its `se`, over one model and
        over the additive moderated one, for `n` people whom a refit did not see.
        """
        return self.ensemble.correction.held_out

    @cached_property
    def leaves(self) -> pd.DataFrame:
        """Every distinct leaf, with its `verdict` and the `detail` behind it."""
        return tables.leaves(self.ensemble)

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """The relevant leaves, most often found first, with each factor's mean and SD in them."""
        return tables.subgroups(self.ensemble, self.leaves)

    @cached_property
    def splits(self) -> pd.DataFrame:
        """Every distinct split, with the items or trait moments that drive it."""
        return tables.splits(self.ensemble)

    @cached_property
    def overview(self) -> pd.Series:
        """How many people were scored on each basis, and how far the prior moves their scores."""
        return tables.overview(self.ensemble)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        """What is wrong with the model, if it misfits in nearly every stable leaf; else None."""
        return diagnose(self.ensemble)

    @property
    def findings(self) -> tables.Findings:
        """The tables that the summary and the report show."""
        return tables.Findings(
            self.ensemble,
            self.leaves,
            self.subgroups,
            self.importance,
            self.drivers,
            self.overview,
            self.diagnosis,
            self.link,
        )

    def summary(self) -> str:
        """Bias and gaps, whether allowing for them helped, the subgroups, and what was done."""
        return summary.summary(self.findings)

    def __repr__(self) -> str:
        return f"<GrownForest of {summary.headline(self.ensemble)}>"

    def _repr_html_(self) -> str:
        from forest.reporting.report import forest_display

        return forest_display(self.findings)

    def members(self, leaf: int, data: pd.DataFrame | None = None) -> pd.DataFrame:
        """The rows that meet the rule of a leaf, which is an index of `subgroups` or `leaves`."""
        if leaf not in self.leaves.index:
            raise ModelError(f"The leaves are numbered 0 to {len(self.leaves) - 1}, not {leaf!r}.")
        data = self.root.problem.data if data is None else data
        rows_of = dict(self.trees.members([leaf], self.space.numbers(data)))
        return data.iloc[rows_of.get(leaf, [])]

    def sample(self, leaf: int, **options: Any) -> Posterior:
        """The posterior of the model in one subgroup, on its own scale; see `Model.sample`."""
        problem = self.root.problem
        if problem.weights or problem.cluster:
            raise ModelError("A posterior cannot honour this forest's weights or clusters.")
        return self.settings.model.sample(self.members(leaf), **options)

    def plausible_values(
        self,
        n_draws: int = 5,
        data: pd.DataFrame | None = None,
        seed: int | None = None,
        *,
        condition_on: Sequence[str] = (),
    ) -> xr.DataArray:
        """Random draws of each person's factors, which keep the effects of the covariates and of
        the columns in `condition_on`; see `Moderated.plausible_values`.

        Where scores come from the leaves and `condition_on` is empty, so do the draws. They then
        keep only the effects of covariates that at least half the trees split on.
        """
        if self.ensemble.is_moderated or condition_on:
            return self.ensemble.correction.plausible_values(n_draws, data, condition_on, seed)
        from forest.scoring.imputing import plausible_values

        return plausible_values(
            self.ensemble, self.importance["share_of_trees"], n_draws, data, seed
        )

    @cached_property
    def importance(self) -> pd.DataFrame:
        """By covariate: its share of the splits' LM statistics beyond chance, and of the trees."""
        return tables.importance(self.ensemble)

    @cached_property
    def drivers(self) -> pd.DataFrame:
        """Covariates x items and trait moments: the share of the splits that each drives.

        Where scores are moderated, an item counts only along covariates for which `bias` flags it.
        """
        return tables.drivers(self.ensemble)

    def partial_dependence(self, covariate: str, data: pd.DataFrame | None = None) -> pd.DataFrame:
        """The mean parameters, over people and trees, if all had each value of a covariate."""
        return dependence.partial_dependence(self.ensemble, covariate, data)

    def coverage(self, data: pd.DataFrame | None = None) -> pd.Series:
        """The share of people in a relevant subgroup of the first 1, 2, ... trees."""
        return tables.coverage(self.ensemble, data)

    def independence_tests(self, top: int | None = 20) -> pd.DataFrame:
        """dHSIC p-values of score against each covariate, within the `top` subgroups.

        They are unweighted and unadjusted, and NaN where a covariate is constant.
        """
        return follow_up.independence_tests(self.ensemble, self.subgroups.index[:top].tolist())

    def regressions(self) -> pd.DataFrame:
        """The single model's and the forest's scores, each regressed on one covariate at a time.

        A slope is per unit, per level of an ordinal covariate, or per year of a date.
        """
        return follow_up.regressions(self.ensemble)

    def plot_tree(self, number: int = 0) -> Figure:
        """Draw one tree, with what drives each split and each leaf's verdict."""
        from forest.reporting import plots

        return plots.tree(self.ensemble, number)

    def plot_importance(self) -> Figure:
        """Draw `importance`."""
        from forest.reporting import plots

        return plots.importance(self.importance)

    def plot_coverage(self, data: pd.DataFrame | None = None) -> Figure:
        """Draw `coverage`."""
        from forest.reporting import plots

        return plots.coverage(self.coverage(data))

    def plot_partial_dependence(self, covariate: str, data: pd.DataFrame | None = None) -> Figure:
        """Draw `partial_dependence`."""
        from forest.reporting import plots

        return plots.partial_dependence(self.ensemble, self.partial_dependence(covariate, data))

    def save(self, path: str | Path, include_data: bool = False) -> None:
        """Write the forest to a file that `LVForest.load` reads; without the rows unless asked."""
        from forest.saving import save_forest

        save_forest(self.ensemble, self.overview, path, include_data)

    def report(self, path: str | Path) -> None:
        """Write a self-contained HTML report."""
        from forest.reporting.report import write_report

        write_report(self.findings, path)
