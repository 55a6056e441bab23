"""Surveys with known traits and planted subgroups: the first paper's three, and two of our own."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

import lvmodels as lv
from lvmodels.arrays import Floats, Ints
from simulations import published_parameters


@dataclass(frozen=True)
class Survey:
    """Answers and covariates, with the truth behind them."""

    data: pd.DataFrame
    items: list[str]
    covariates: list[str]
    trait: Floats
    subgroup: Ints

    @property
    def model(self) -> lv.Model:
        """One factor, with nothing assumed about which items are unbiased."""
        return lv.Model(f"eta =~ {' + '.join(self.items)}", ordered=True)

    @property
    def papers_model(self) -> lv.Model:
        """The first paper's model, which anchors the scale on item 1."""
        return self.model.replace(syntax=f"{self.model.syntax}; eta ~ 1; {self.items[0]} | 0*t1")


@dataclass(frozen=True)
class Population:
    """One subgroup's trait distribution and probit items."""

    mean: float
    variance: float
    loadings: Floats
    thresholds: Floats  # items x thresholds

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Traits and answers."""
        trait = rng.normal(self.mean, np.sqrt(self.variance), n)
        return trait, graded_answers(np.outer(trait, self.loadings), self.thresholds, rng)


def graded_answers(predictor: Floats, thresholds: Floats, rng: np.random.Generator) -> Ints:
    """Categories from 1, for people x items linear predictors and standard normal residuals."""
    return 1 + ((predictor + rng.normal(size=predictor.shape))[:, :, None] > thresholds).sum(axis=2)


def simulation1(rng: np.random.Generator, size: int = 500, as_run: bool = False) -> Survey:
    """Ten subgroups with the paper's Tables 1 and 2, each defined by three of 30 covariates.

    The authors' script drew the answers before it added the subgroup's mean to both the trait and
    the thresholds, which is the tables' model only where a loading is 1. `as_run` follows it.
    """
    populations = [_published_population(h) for h in range(10)]
    if as_run:
        populations = [
            replace(p, thresholds=p.thresholds + (p.loadings[:, None] - 1) * p.mean)
            for p in populations
        ]
    return _planted([p.draw(size, rng) for p in populations], rng, nominal=True)


def simulation2(rng: np.random.Generator, size: int = 500) -> Survey:
    """Three random subgroups with eight items, each defined by two of six covariates."""
    return _planted([_well_fitting_subgroup(size, rng) for _ in range(3)], rng, nominal=False)


def simulation3(rng: np.random.Generator, n: int = 5000, n_triples: int = 1) -> Survey:
    """One population, with numeric, nominal and ordinal covariates of pure noise."""
    trait, answers = _published_population(0).draw(n, rng)
    covariates: dict[str, object] = {}
    for h in range(1, n_triples + 1):
        covariates |= _typed(h, rng.integers(1, 201, n), *rng.integers(1, 6, (2, n)))
    return _survey(answers, covariates, trait, np.zeros(n, int))


def group_gap(rng: np.random.Generator, biased: tuple[int, ...] = (), n: int = 4000) -> Survey:
    """Real differences by group and age; each `biased` item (from 0) also favours group 1."""
    group, age = np.arange(n) % 2, rng.integers(18, 81, n)
    trait = rng.normal(size=n) + 0.5 * group + 0.6 * (age > 50)
    predictor = np.outer(trait, [1, 0.8, 1.2, 0.9, 1.1, 0.7])
    predictor[:, list(biased)] += 0.8 * group[:, None]
    answers = graded_answers(predictor, np.array([-0.8, 0.2, 1, 1.9]), rng)
    covariates = {"group": pd.Categorical(group), "age": age} | _noise(n, rng)
    return _survey(answers, covariates, trait, 2 * group + (age > 50))


def misfit(rng: np.random.Generator, n: int = 4000, overlap: float = 0.68) -> Survey:
    """Two items share a second trait in everyone, and covariates shift only the first's mean.

    The default `overlap` gives a population RMSEA of .10.
    """
    group, age, income = rng.integers(0, 3, n), rng.integers(18, 81, n), rng.normal(size=n)
    trait = rng.normal(size=n) + 0.3 * group + 0.015 * age + 0.2 * income - 1
    predictor = np.outer(trait, [1, 0.8, 1.2, 0.9, 1.1])
    predictor[:, 1:3] += overlap * rng.normal(size=(n, 1))
    answers = graded_answers(predictor, np.array([-1.4, -0.4, 0.4, 1.4]), rng)
    covariates = {"group": pd.Categorical(group), "age": age, "income": income} | _noise(n, rng)
    return _survey(answers, covariates, trait, np.zeros(n, int))


def _published_population(h: int) -> Population:
    variance, mean, *loadings = published_parameters.TRAITS_AND_LOADINGS[h]
    thresholds = np.reshape(published_parameters.THRESHOLDS[h], (6, 5)).T
    return Population(mean, variance, np.array([1.0, *loadings]), thresholds)


def _well_fitting_subgroup(size: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Redraw until the subgroup's own WLS fit converges with RMSEA below .05, as the paper did."""
    while True:
        loadings, variance = np.array([1.0, *rng.uniform(0.1, 2, 7)]), rng.uniform(0.05, 2)
        moves = rng.choice([-1, 1], (8, 4)) * rng.uniform(0.01, 0.09, (8, 4))
        quantiles = ndtri(np.array([0.15, 0.40, 0.60, 0.85]) + moves)
        thresholds = quantiles * loadings[:, None] * np.sqrt(variance)
        thresholds[1:] += rng.normal(size=(7, 1))
        shift = -thresholds[0, 0]
        trait, answers = Population(shift, variance, loadings, thresholds + shift).draw(size, rng)
        survey = _survey(answers, {}, trait, np.zeros(size, int))
        try:
            problem = survey.papers_model.prepare(survey.data, "wls")
            solution = problem.solve()
        except lv.LVError:
            continue
        if solution.converged and not solution.defects and solution.test.rmsea < 0.05:
            return trait, answers


def _planted(drawn: list[tuple[Floats, Ints]], rng: np.random.Generator, nominal: bool) -> Survey:
    """Subgroup h is exactly those with num_h <= 50, cat_h in {1, 3, 5} and ord_h >= 4."""
    traits, answers = zip(*drawn, strict=True)
    subgroup = np.repeat(np.arange(len(drawn)), len(traits[0]))
    n = len(subgroup)
    covariates: dict[str, object] = {}
    for h in range(len(drawn)):
        member = subgroup == h
        number = np.where(member, rng.integers(1, 51, n), rng.integers(1, 201, n))
        category = np.where(member, rng.choice([1, 3, 5], n), rng.integers(1, 6, n))
        lookalike = (number <= 50) & (category % 2 == 1 if nominal else True)
        outsider = np.where(lookalike, rng.integers(1, 4, n), rng.integers(1, 6, n))
        rank = np.where(member, rng.integers(4, 6, n), outsider)
        covariates |= _typed(h + 1, number, category if nominal else None, rank)
    return _survey(np.concatenate(answers), covariates, np.concatenate(traits), subgroup)


def _typed(h: int, number: Ints, category: Ints | None, rank: Ints) -> dict[str, object]:
    nominal = {} if category is None else {f"cat{h}": pd.Categorical(category)}
    return {f"num{h}": number, **nominal, f"ord{h}": pd.Categorical(rank, ordered=True)}


def _noise(n: int, rng: np.random.Generator) -> dict[str, object]:
    return {"noise1": rng.normal(size=n), "noise2": pd.Categorical(rng.integers(0, 4, n))}


def _survey(answers: Ints, covariates: dict[str, object], trait: Floats, subgroup: Ints) -> Survey:
    items = [f"y{j + 1}" for j in range(answers.shape[1])]
    data = pd.DataFrame(dict(zip(items, answers.T, strict=True)) | covariates)
    return Survey(data, items, list(covariates), trait, subgroup)
