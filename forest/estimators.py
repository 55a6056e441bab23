"""`LVForest` and `LVTree`: settings that can be fitted to data."""

import secrets
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from forest.grown import GrownForest
from forest.scale import links
from forest.search import chance
from forest.search.growing import grow
from forest.search.nodes import Grower
from forest.search.refining import refine_fallback
from forest.settings import Settings
from forest.trees.anonymity import Tally, without_rare_labels
from forest.trees.rules import CovariateSpace
from lvmodels import Model, ModelError
from lvmodels.partition import (
    Correction,
    Measurement,
    RankedCovariates,
    Refitter,
)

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
    "scoring": "leaves",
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

        saved, overview = load_forest(path, forest=LVForest, tree=LVTree)
        grown = GrownForest(saved.settings, saved.root, saved.space, saved.trees, saved.link)
        grown.ensemble = saved
        grown.overview = overview  # it could not be computed again without the rows
        return grown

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
        ranked, n_rare = without_rare_labels(RankedCovariates.of(data, self.covariates))
        problem = self.model.prepare(data, str(settings.estimator), weights, cluster, self.priors)
        if problem.unlinked:
            raise ModelError(
                f"A forest needs one scale, but nothing links the groups {problem.unlinked}."
            )
        root = self.model.fit_problem(problem)
        refitter, everyone = Refitter.start(
            root,
            ranked,
            parameters=self.parameters,
            trim=self.trim,
            small_sample=self.small_sample,
            normal_theory=self.normal_theory,
            name_drivers=self.explain_splits,
        )
        measurement, space = Measurement(root), CovariateSpace.of(ranked, n_rare)
        links.check_anchors(settings, measurement)
        settings = replace(settings, scoring=_scoring(settings, measurement))
        min_leaf = self.min_leaf or max(150, 4 * len(root.theta))
        tallies = [Tally.of(ranked, c) for c in range(len(self.covariates))]
        grower = Grower(settings, refitter, space, tallies, min_leaf)
        numbers = space.numbers(data)
        trees = grow(grower, numbers, problem.rows, everyone)
        links.reject_unlinkable(settings, measurement, trees.leaves)
        if self.check_leaves:
            chance.weigh(trees.leaves, self.rmsea, self.confidence)
        refine_fallback(grower, trees, numbers, problem.rows)
        link = links.link(settings, measurement, trees)
        return GrownForest(replace(settings, min_leaf=min_leaf), root, space, trees, link)


@dataclass(frozen=True)
class LVTree(LVForest):
    """One tree, which splits on the least stable of all covariates."""

    is_single_tree: ClassVar[bool] = True

    _: KW_ONLY
    n_trees: int = 1
    n_drawn: int | str | None = None

    @classmethod
    def published(cls, model: Model, covariates: Sequence[str], **options: Any) -> Self:
        """The paper's single tree: Bonferroni tests, and a WLS fit in every leaf, unchecked."""
        options = _PUBLISHED | {"check_leaves": False} | options
        return cls(model, covariates, **options)


def _scoring(settings: Settings, measurement: Measurement) -> str:
    """The default, or the choice if it is possible."""
    if settings.scoring == "leaves":
        return "leaves"
    if settings.scale == "marker" or any(f.origin and f.unit for f in measurement.factors):
        obstacle = "its marker items set the scale in every leaf"
    else:
        obstacle = Correction(measurement.root, settings.covariates, settings.anchors).obstacle
    if settings.scoring and obstacle:
        raise ModelError(f"scoring='moderated' does not suit this model, as {obstacle}.")
    suits = not (obstacle or settings.is_single_tree) and settings.parameters == "all"
    return settings.scoring or ("moderated" if suits else "leaves")
