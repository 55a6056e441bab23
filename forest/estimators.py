"""`LVForest` and `LVTree`: settings that can be fitted to data."""

import secrets
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from forest.grown import GrownForest
from forest.rules import CovariateSpace
from forest.scale import linking
from forest.search import evidence
from forest.search.drivers import Drivers
from forest.search.growing import grow
from forest.search.nodes import Fitter, Grower
from forest.search.normal_theory import as_numeric
from forest.settings import Settings
from lvmodels.data.covariates import RankedCovariates
from lvmodels.errors import FitError, ModelError
from lvmodels.model import Model
from lvmodels.problem import Problem
from lvmodels.stability.focus import Focus

_PUBLISHED: dict[str, Any] = {
    "min_leaf": 200,
    "draw_from": "all",
    "subsample": 1.0,
    "trim": 0.15,
    "small_sample": False,
    "normal_theory": True,
    "estimator": "wls",
    "confidence": 0.0,
    "scale": "marker",
    "size_power": 0.0,
    "method": "map",
    "fallback": False,
    "explain_splits": False,
}


@dataclass(frozen=True)
class LVForest(Settings):
    """Finds the subgroups in which a model fits and is stable, and scores people within them.

    The options are those of `forest.settings.Settings`.

    Examples
    --------
    >>> grown = LVForest(model, ["age", "gender", "education"], seed=1).fit(data)
    >>> grown.scores()
    """

    @classmethod
    def published(cls, model: Model, covariates: Sequence[str], **options: Any) -> Self:
        """The algorithm of Classe and Kern, with the settings of their scripts."""
        options = _PUBLISHED | {"n_drawn": 2, "bonferroni": False} | options
        return cls(model, covariates, **options)

    @staticmethod
    def load(path: str | Path) -> GrownForest:
        """Read a forest that `GrownForest.save` wrote."""
        from forest.saving import load_forest

        return load_forest(path)

    def fit(
        self,
        data: pd.DataFrame,
        estimator: str | None = None,
        weights: str | None = None,
        cluster: str | None = None,
    ) -> GrownForest:
        """Grow the trees. The arguments are those of `Model.fit`, and reach every node."""
        settings = replace(
            self,
            seed=secrets.randbits(31) if self.seed is None else self.seed,
            estimator=self.model.choose_estimator(estimator or self.estimator),
        )
        ranked = RankedCovariates.of(data, self.covariates)
        problem = self.model.prepare(data, str(settings.estimator), weights, cluster, self.priors)
        if problem.unlinked:
            raise ModelError(
                f"A forest needs one scale, but nothing links the groups {problem.unlinked}."
            )
        linking.check_anchors(settings, problem.layout)
        searched = as_numeric(self.model, problem) if self.normal_theory else problem
        grower = _grower(settings, searched, problem, ranked)
        root = self.model.fit_problem(problem)
        first = root.solution if searched is problem else searched.solve()
        if not first.converged:
            why = "; ".join(["the fit to everyone does not converge", *first.defects])
            raise FitError(f"No tree can start: {why}.")
        trees = grow(grower, grower.space.numbers(data), problem.rows, (first, root.solution))
        linking.reject_unlinkable(settings, root, trees.leaves)
        if self.check_leaves:
            evidence.weigh(trees.leaves, self.rmsea, self.confidence)
        sizes = np.array([trees.nodes[leaf.node].n for leaf in trees.leaves], float)
        link = linking.link(settings, root, trees.leaves, sizes)
        return GrownForest(
            replace(settings, min_leaf=grower.min_leaf), root, grower.space, trees, link
        )


@dataclass(frozen=True)
class LVTree(LVForest):
    """One tree, which splits on the least stable of all covariates."""

    _: KW_ONLY
    n_trees: int = 1
    n_drawn: int | str | None = None

    @classmethod
    def published(cls, model: Model, covariates: Sequence[str], **options: Any) -> Self:
        """The paper's single tree: Bonferroni tests, and a WLS fit in every leaf, unchecked."""
        options = _PUBLISHED | {"check_leaves": False} | options
        return cls(model, covariates, **options)


def _grower(
    settings: Settings, searched: Problem, problem: Problem, ranked: RankedCovariates
) -> Grower:
    search, final = (
        Fitter(p.layout, p.responses, p.estimator, p.penalty) for p in (searched, problem)
    )
    focus = Focus.of(search.layout, settings.parameters, problem.codebook.group_labels)
    net_of_trait = settings.parameters == "items"
    return Grower(
        settings,
        search,
        search if searched is problem else final,
        focus,
        Drivers(search.layout, net_of_trait) if settings.explain_splits else None,
        ranked,
        CovariateSpace.of(ranked),
        settings.min_leaf or max(150, 4 * problem.layout.n_free),
    )
