"""A grown forest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from forest.averaging import ROOT, Ensemble, People
from forest.linking import Link
from forest.records import Trees
from forest.rules import CovariateSpace
from forest.settings import Settings
from lvmodels.fit import Fit
from lvmodels.scoring.calibration import score_frame
from lvmodels.scoring.priors import Prior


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
        data, codebook = (
            self.root.problem.data if data is None else data,
            self.root.problem.codebook,
        )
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
        columns = [
            "node",
            "covariate",
            "left",
            "right",
            "n",
            "n_trees",
            "pvalue",
            "gain",
            "drivers",
        ]
        describe, nodes = self.space.describe, self.trees.nodes
        rows = (
            (
                describe(nodes[s.node].rule), self.space.covariates[s.cut.left.covariate].name,
                describe((s.cut.left,)), describe((s.cut.right,)), nodes[s.node].n, len(s.trees),
                np.exp(s.cut.log_pvalue), s.cut.gain, ", ".join(s.cut.drivers),
            )
            for s in self.trees.splits
        )  # fmt: skip
        return pd.DataFrame(rows, columns=columns).rename_axis("split")
