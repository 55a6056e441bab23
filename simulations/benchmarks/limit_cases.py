"""For each limit, a survey and what a user does with it, at any size up to that limit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

import lvmodels as lv
from forest import LVForest
from lvmodels import cli, limits
from simulations import designs

_PEOPLE, _PEOPLE_PER_GROUP, _PEOPLE_PER_LEVEL = 3000, 200, 40


@dataclass
class Analysis:
    """A model and its data. A report tests all pairs of items only where that is quick."""

    model: lv.Model
    data: pd.DataFrame
    estimator: str = "ml"
    tests_all_pairs: bool = True

    def run(self, folder: Path) -> None:
        """The command fits, scores, saves, summarises and reports, with any DIF tests."""
        self._command(folder)
        if self.tests_all_pairs:
            fit = self.model.fit(self.data, self.estimator)
            fit.modification_indices()
            if self.model.ordinal_items and not self.model.covariates:
                fit.local_dependence()

    def _command(self, folder: Path) -> None:
        model = self.model
        self.data.to_csv(folder / "survey.csv", index=False)
        (folder / "model.txt").write_text(model.syntax)
        words = ["fit", folder / "survey.csv", "--model", folder / "model.txt", "--out", folder]
        words += ["--estimator", self.estimator, "--link", model.link]
        words += ["--ordered"] * bool(model.ordinal_items)
        cli.main([*map(str, words), *(["--group", model.group] if model.group else [])])


@dataclass
class Search:
    """A model, and covariates along which it may change."""

    model: lv.Model
    data: pd.DataFrame
    covariates: Sequence[str]
    has_forest: bool

    def run(self, folder: Path) -> None:
        """Each way of searching, as far as its report."""
        model, data, covariates = self.model, self.data, self.covariates
        model.fit(data).stability(covariates)
        results: list[Any] = [model.moderate(data, covariates)]
        if self.has_forest:
            results.append(LVForest(model, covariates, seed=1, progress=False).fit(data))
        for result in results:
            result.scores()
            result.summary()
            result.save(folder / "result.lvm")
            result.report(folder / "report.html")


class Case(NamedTuple):
    """The job grows with the size to this `power`: 2 where every pair gets a covariance."""

    limit: int
    power: int
    build: Callable[[int, np.random.Generator], Analysis | Search]


def _traits(people: int, factors: int, rng: np.random.Generator) -> np.ndarray:
    return 0.55 * rng.normal(size=(people, 1)) + 0.835 * rng.normal(size=(people, factors))


def _survey(
    traits: np.ndarray, items: int, categories: int, rng: np.random.Generator, bias: Any = 0.0
) -> tuple[lv.Model, pd.DataFrame]:
    """Each factor has a run of the items, which are numeric if they have no categories."""
    factor = np.arange(items) * traits.shape[1] // items
    predictor = traits[:, factor] * rng.uniform(0.7, 1.3, items) + rng.uniform(-0.5, 0.5, items)
    predictor[:, 1] += bias
    if categories:
        thresholds = 1.4 * ndtri(np.arange(1, categories) / categories)
        answers = designs.graded_answers(predictor, thresholds, rng)
    else:
        answers = predictor + rng.normal(size=predictor.shape)
    data = pd.DataFrame(answers).add_prefix("y")
    lines = (f"f{f} =~ {' + '.join(data.columns[factor == f])}" for f in range(traits.shape[1]))
    link = "logit" if categories == 2 else "probit"
    return lv.Model("\n".join(lines), ordered=bool(categories), link=link), data


def _items(
    items: int,
    rng: np.random.Generator,
    categories: int,
    factors: int = 1,
    gaps: float = 0.0,
    estimator: str = "ml",
    pairs: bool = False,
) -> Analysis:
    """With 0 `factors`, there is one for every ten items."""
    model, data = _survey(_traits(_PEOPLE, factors or items // 10, rng), items, categories, rng)
    return Analysis(model, data.mask(rng.random(data.shape) < gaps), estimator, pairs)


def _categories(categories: int, rng: np.random.Generator, estimator: str = "ml") -> Analysis:
    return Analysis(*_survey(_traits(_PEOPLE, 1, rng), 20, categories, rng), estimator)


def _by_level(
    levels: int, people: int, categories: int, rng: np.random.Generator
) -> tuple[lv.Model, pd.DataFrame]:
    """The trait's mean and one item's location differ between the levels of `place`."""
    place = np.repeat(np.arange(levels), people)
    means, biases = rng.normal(0, 0.3, (2, levels))[:, place]
    model, data = _survey(_traits(len(place), 1, rng) + means[:, None], 10, categories, rng, biases)
    return model, data.assign(place=[f"p{level}" for level in place])


def _groups(
    groups: int, rng: np.random.Generator, categories: int, estimator: str = "ml"
) -> Analysis:
    model, data = _by_level(groups, _PEOPLE_PER_GROUP, categories, rng)
    return Analysis(model.replace(group="place"), data, estimator)


def _levels(levels: int, rng: np.random.Generator) -> Search:
    return Search(*_by_level(levels, _PEOPLE_PER_LEVEL, 5, rng), ["place"], has_forest=True)


def _moderated(items: int, rng: np.random.Generator) -> Search:
    age, sex = rng.uniform(-1.7, 1.7, _PEOPLE), rng.integers(0, 2, _PEOPLE)
    model, data = _survey(_traits(_PEOPLE, 1, rng) + 0.3 * age[:, None], items, 5, rng, 0.5 * sex)
    return Search(model, data.assign(age=age, sex=sex), ["age", "sex"], has_forest=False)


def _terms(terms: int, rng: np.random.Generator, categories: int) -> Analysis:
    given = pd.DataFrame(rng.normal(size=(_PEOPLE, terms))).add_prefix("x")
    trait = _traits(_PEOPLE, 1, rng) + given.to_numpy() @ rng.normal(0, terms**-0.5 / 2, (terms, 1))
    model, data = _survey(trait, 10, categories, rng)
    syntax = f"{model.syntax}\nf0 ~ {' + '.join(given.columns)}"
    return Analysis(model.replace(syntax=syntax), data.join(given))


def _characters(characters: int, rng: np.random.Generator) -> Analysis:
    """Twenty labelled loadings, and as many definitions in them as there is room for."""
    _, data = _survey(_traits(_PEOPLE, 1, rng), 20, 0, rng)
    syntax = "f =~ " + " + ".join(f"a{j}*y{j}" for j in range(20))
    while len(syntax) < characters - 30:
        syntax += "\nd{} := a{} * a{}".format(len(syntax), *rng.integers(20, size=2))
    return Analysis(lv.Model(syntax), data)


CASES = {
    "binary items with gaps": Case(
        limits.ITEMS, 2, partial(_items, categories=2, gaps=0.1, pairs=True)
    ),
    "graded items on one factor": Case(limits.ITEMS, 2, partial(_items, categories=5)),
    "numeric items in tens": Case(
        limits.ITEMS, 2, partial(_items, categories=0, factors=0, pairs=True)
    ),
    "graded items in tens": Case(limits.ITEMS, 2, partial(_items, categories=5, factors=0)),
    "graded items on 3 factors": Case(limits.ITEMS, 2, partial(_items, categories=5, factors=3)),
    "numeric items with gaps": Case(
        limits.ITEMS, 2, partial(_items, categories=0, factors=0, gaps=0.1)
    ),
    "items under MLR": Case(
        limits.ITEMS, 2, partial(_items, categories=0, factors=0, estimator="mlr")
    ),
    "items under WLSMV": Case(
        limits.WLS_ITEMS, 2, partial(_items, categories=5, factors=0, estimator="wlsmv", pairs=True)
    ),
    "moderated items": Case(limits.MODERATED_ITEMS, 2, _moderated),
    "categories": Case(limits.CATEGORIES, 2, _categories),
    "categories under WLSMV": Case(limits.CATEGORIES, 2, partial(_categories, estimator="wlsmv")),
    "groups of graded items": Case(limits.GROUPS, 1, partial(_groups, categories=5)),
    "groups of numeric items": Case(limits.GROUPS, 1, partial(_groups, categories=0)),
    "groups under WLSMV": Case(limits.GROUPS, 1, partial(_groups, categories=5, estimator="wlsmv")),
    "levels": Case(limits.NOMINAL_LEVELS, 1, _levels),
    "terms for graded items": Case(limits.TERMS, 2, partial(_terms, categories=5)),
    "terms for numeric items": Case(limits.TERMS, 2, partial(_terms, categories=0)),
    "characters": Case(limits.SYNTAX_CHARACTERS, 1, _characters),
}
