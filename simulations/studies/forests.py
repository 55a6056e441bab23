"""The first paper's three studies: how well do forests score people in unknown subgroups?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import effective_n_jobs

import lvmodels as lv
from forest import GrownForest, LVForest, LVTree, marker_delta_scores
from simulations import designs
from simulations.runner.study import Study
from simulations.studies import old_lavaan

#: The paper's methods fit by full WLS and give posterior modes on the marker's delta scale.
NAIVE, TREE, FOREST, TRUE = "naive", "single tree", "published forest", "true subgroups"
PARTIAL, CORRECTED = "forest on fewer covariates", "forest with Bonferroni"
#: Their counterparts under our defaults: marginal ML and posterior means on the theta scale.
OUR_NAIVE, OUR_FOREST, OUR_TRUE = "default naive", "default forest", "default true subgroups"
OURS = (OUR_NAIVE, OUR_FOREST, OUR_TRUE)

#: By simulation: the paper's numbers of data sets, and of trees in a forest.
REPLICATIONS = {1: 1, 2: 100, 3: 1}
TREES = {1: 10_000, 2: 20, 3: 10}


class Sample(NamedTuple):
    """A survey, the seed of its forests, and the order in which its covariates are withheld."""

    survey: designs.Survey
    seed: int
    withheld: list[str]


class Scored(NamedTuple):
    """Each person's score, NaN where there is none, and facts about the models behind them."""

    scores: pd.Series
    facts: dict[str, float]


def study(simulation: int, trees: int | None = None, as_run: bool = False) -> Study:
    """One of the paper's simulations, with its methods and our defaults.

    Parameters
    ----------
    simulation
        1, 2 or 3.
    trees
        The size of every forest. By default the published one has the paper's, and ours its own.
    as_run
        Follow the authors' scripts and their version of lavaan where these depart from the paper,
        and leave our own methods out. Simulation 1 then also has the forest with corrected tests.
    """
    design: Any = {
        1: partial(designs.simulation1, as_run=as_run),
        2: designs.simulation2,
        3: designs.simulation3,
    }[simulation]
    if trees is not None and trees < 1:
        raise lv.ModelError(f"trees must be at least 1, not {trees}.")
    paper = PapersMethods(trees or TREES[simulation], as_run)
    methods: dict[str, Callable[[Sample], Scored]] = {NAIVE: paper.naive}
    if simulation != 3:
        methods[TREE] = paper.tree
    if simulation == 2:
        # The paper withholds one covariate of six, and its script three.
        methods[PARTIAL] = partial(paper.forest, n_withheld=3 if as_run else 1)
    methods |= {FOREST: paper.forest, TRUE: partial(in_true_subgroups, paper.one_model)}
    if as_run and simulation == 1:
        # The script turns the correction off, but only with it do the paper's figures come back.
        methods[CORRECTED] = partial(paper.forest, bonferroni=True)
    if not as_run:
        methods[OUR_NAIVE] = default_naive
        methods[OUR_FOREST] = partial(default_forest, n_trees=trees) if trees else default_forest
        methods[OUR_TRUE] = partial(in_true_subgroups, default_model)
    return Study(partial(draw, design), methods, compare=compare)


def draw(design: Callable[..., designs.Survey], rng: np.random.Generator) -> Sample:
    """One data set, with the random choices that its methods need."""
    survey = design(rng)
    return Sample(survey, int(rng.integers(2**31)), rng.permutation(survey.covariates).tolist())


@dataclass(frozen=True)
class PapersMethods:
    """The methods as the paper has them."""

    n_trees: int
    as_run: bool

    def one_model(self, model: lv.Model, data: pd.DataFrame) -> Scored:
        """One WLS fit. As in the paper, a fit that does not converge gives no scores."""
        fit = model.fit(data, "wls")
        if not fit.converged:
            return Scored(pd.Series(np.nan, data.index), {})
        scores = old_lavaan.fit_scores(fit) if self.as_run else marker_delta_scores(fit)
        return Scored(scores["eta"], {"rmsea": fit.solution.test.rmsea})

    def naive(self, sample: Sample) -> Scored:
        """One model for everyone."""
        return self.one_model(sample.survey.papers_model, sample.survey.data)

    def tree(self, sample: Sample) -> Scored:
        """One tree, with a model in every leaf."""
        survey = sample.survey
        tree = LVTree.published(survey.papers_model, survey.covariates, **_run_options(sample))
        return self._scored(tree.fit(survey.data))

    def forest(self, sample: Sample, n_withheld: int = 0, **options: Any) -> Scored:
        """The published forest, on all covariates or all but a few."""
        survey = sample.survey
        covariates = [c for c in survey.covariates if c not in sample.withheld[:n_withheld]]
        forest = LVForest.published(
            survey.papers_model, covariates, n_trees=self.n_trees, **options, **_run_options(sample)
        )
        return self._scored(forest.fit(survey.data))

    def _scored(self, grown: GrownForest) -> Scored:
        return _describe(grown, old_lavaan.forest_scores(grown) if self.as_run else grown.scores())


def default_model(model: lv.Model, data: pd.DataFrame) -> Scored:
    """One fit with our defaults."""
    return Scored(model.fit(data).scores()["eta"], {})


def default_naive(sample: Sample) -> Scored:
    """One model for everyone, with our defaults."""
    return default_model(sample.survey.papers_model, sample.survey.data)


def default_forest(sample: Sample, **options: Any) -> Scored:
    """Our default forest, on the paper's model, whose first item anchors the scale."""
    survey = sample.survey
    forest = LVForest(survey.papers_model, survey.covariates, **options, **_run_options(sample))
    grown = forest.fit(survey.data)
    return _describe(grown, grown.scores())


def in_true_subgroups(
    one_model: Callable[[lv.Model, pd.DataFrame], Scored], sample: Sample
) -> Scored:
    """One model per planted subgroup: what a forest could reach if it found them all."""
    survey = sample.survey
    subgroups = survey.data.groupby(survey.subgroup)
    scores = pd.concat([one_model(survey.papers_model, rows).scores for _, rows in subgroups])
    return Scored(scores.reindex(survey.data.index), {})


def compare(sample: Sample, results: dict[str, Scored]) -> dict[str, dict[str, float]]:
    """Each method's Spearman correlations with the trait and the other methods.

    `distance` is how far its accuracy falls short of one model per true subgroup, on the same
    scale and among the same people.
    """
    trait = pd.Series(sample.survey.trait, sample.survey.data.index)
    scores = pd.DataFrame({name: result.scores for name, result in results.items()})
    methods = [NAIVE, TREE, PARTIAL, FOREST, CORRECTED, TRUE, *OURS]
    scores = scores.reindex(index=trait.index, columns=methods)
    outcomes = {}
    for name, result in results.items():
        naive, true = (OUR_NAIVE, OUR_TRUE) if name in OURS else (NAIVE, TRUE)
        r = scores.assign(trait=trait)[result.scores.notna()].corr("spearman")
        outcomes[name] = {
            "accuracy": r.at["trait", name],
            "distance": r.at["trait", true] - r.at["trait", name],
            "unscored": result.scores.isna().mean(),
            "largest gap to naive": (result.scores - scores[naive]).abs().max(),
            **{f"r with {other}": r.at[name, other] for other in (NAIVE, TREE, FOREST, TRUE)},
            **result.facts,
        }
    return outcomes


def _run_options(sample: Sample) -> dict[str, Any]:
    # The workers come from joblib's context, so that they are no setting of the study.
    return {"seed": sample.seed, "n_jobs": effective_n_jobs(None), "progress": False}


def _describe(grown: GrownForest, scores: pd.DataFrame) -> Scored:
    """Like the paper, count a leaf once for every tree that ends in it."""
    relevant = [leaf for leaf in grown.trees.leaves if leaf.fit.verdict == "relevant"]
    splits = grown.trees.splits
    facts = {
        "leaves": sum(len(leaf.trees) for leaf in grown.trees.leaves),
        "relevant leaves": sum(len(leaf.trees) for leaf in relevant),
        "leaves with RMSEA below .05": sum(
            len(leaf.trees) for leaf in relevant if leaf.fit.test and leaf.fit.test.rmsea < 0.05
        ),
        "trees with a relevant leaf": len({tree for leaf in relevant for tree in leaf.trees}),
        "trees that split": sum(len(split.trees) for split in splits if split.node == 0),
        "fallback": (scores["basis"] == "fallback").mean(),
    }
    return Scored(scores["eta"], facts)
