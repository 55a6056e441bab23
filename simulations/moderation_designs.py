"""Surveys with planted bias, and how far scores fall from the best possible ones.

Items are logit graded, with slopes from U(1.2, 2.4). Every design has a covariate of pure noise.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from lvmodels.arrays import Floats

DESIGNS = ("smooth", "crossed", "countries", "clean")
#: Bias that is curved in age, confined to one corner of the covariates, or both.
INTERACTING = ("curved", "corner", "both")
_NODES = np.linspace(-5, 5, 61)


@dataclass(frozen=True)
class Planted:
    """A survey, with each person's trait distribution and best score, and the biased pairs."""

    data: pd.DataFrame
    items: list[str]
    covariates: list[str]
    means: Floats
    sds: Floats
    best: Floats
    biased: set[tuple[str, str]]
    cells: np.ndarray  # groups of people, each alike in the covariates that matter

    @property
    def trait_sd(self) -> float:
        """The whole sample's."""
        return float(np.sqrt(self.means.var() + np.mean(self.sds**2)))

    def errors(self, scores: Floats) -> tuple[float, float]:
        """In trait SDs: the RMS gap to the best scores, and the SD of its regression on the
        covariates, and on any cells in which they interact.
        """
        gap = (np.polyval(np.polyfit(scores, self.best, 1), scores) - self.best) / self.trait_sd
        terms = self.data[self.covariates].assign(cell=pd.Categorical(self.cells))
        terms = pd.get_dummies(terms, dtype=float).to_numpy()
        predicted = terms @ np.linalg.lstsq(terms, gap)[0]
        return float(np.sqrt(np.mean(gap**2))), float(predicted.std())

    def true_gap(self, covariate: str, level: object, reference: object) -> float:
        """The difference of two sets' latent means, in trait SDs."""
        values = self.data[covariate]
        if level == "top third":
            values = pd.qcut(values, 3, ["bottom third", "", "top third"])
        means = [self.means[values == label].mean() for label in (level, reference)]
        return float(means[0] - means[1]) / self.trait_sd


def planted(design: str, seed: int | np.random.Generator) -> Planted:
    """One survey of a design."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(60, 501, 30)
    n = {"smooth": 2000, "crossed": 5000, "countries": sizes.sum(), "clean": 1000}.get(design, 5000)
    p, n_cuts = (12, 1) if design == "smooth" else (8, 4)
    age = rng.uniform(-1.7, 1.7, n)
    sex, study, language, mode = rng.random((4, n)) < np.array([[0.5], [0.5], [0.3], [0.4]])
    shifts: np.ndarray = np.zeros((n, p))
    log_slopes, log_sds = np.zeros((n, p)), np.zeros(n)
    columns = {"age": age, "sex": np.where(sex, "f", "m")}
    biased: dict[str, list[int]] = {}
    if design == "smooth":
        columns["study"], means, log_sds = np.where(study, "b", "a"), 0.3 * (age + study), 0.1 * age
        shifts[:, :4] = np.column_stack(
            [0.5 * age, 0.8 * sex, 0.8 * study, 0.4 * age + 0.7 * study]
        )
        log_slopes[:, 0], log_slopes[:, 2] = 0.15 * age, 0.4 * study
        biased = {"age": [0, 3], "sex": [1], "study": [2, 3]}
    elif design == "crossed":
        columns |= {
            "language": np.where(language, "b", "a"),
            "mode": np.where(mode, "web", "paper"),
        }
        means = 0.2 * age + 0.3 * sex
        shifts[:] = np.column_stack([0.45 * age, 0.9 * sex, 0.9 * language, 0.9 * mode]).repeat(
            2, 1
        )
        biased = {name: [2 * c, 2 * c + 1] for c, name in enumerate(columns)}
    elif design == "countries":
        country = np.repeat(np.arange(30), sizes)
        columns = {"age": age, "country": np.array([f"c{c:02d}" for c in country])}
        means, log_sds = (
            rng.normal(0, 0.4, 30)[country] + 0.2 * age,
            rng.normal(0, 0.15, 30)[country],
        )
        shifts = rng.choice([-1.0, 0.0, 1.0], (30, p), p=[0.125, 0.75, 0.125])[country]
        biased = {"country": list(range(p))}
    elif design == "clean":
        means = 0.3 * age + 0.4 * sex
    else:
        columns["study"], means = np.where(study, "b", "a"), 0.2 * age + 0.3 * sex
        if design != "corner":  # a wave, and a jump at an age such as retirement's
            shifts[:, :2] = np.column_stack([0.7 * np.sin(2.5 * age), 1.2 * (age > 1)])
            biased["age"] = [0, 1]
        if design != "curved":
            shifts[:, 2:5] = 1.5 * (sex & study & (age < 0))[:, None]
            biased |= {name: [*biased.get(name, []), 2, 3, 4] for name in columns}
    columns["noise"] = rng.normal(size=n)
    slopes = rng.uniform(1.2, 2.4, p) * np.exp(log_slopes)
    steps = np.linspace(-1.8, 1.8, n_cuts) if n_cuts > 1 else np.zeros(1)
    cuts = steps + rng.uniform(-1, 1, (p, 1)) - shifts[:, :, None]
    answers, best = answer(slopes, cuts, means, np.exp(log_sds), rng)
    items = [f"q{j + 1}" for j in range(p)]
    pairs = {(items[j], name) for name, places in biased.items() for j in places}
    cells = (4 * np.floor(2 * age) + 2 * sex + study) * (design in INTERACTING)
    data = pd.DataFrame(answers, columns=items).assign(**columns)
    return Planted(data, items, list(columns), means, np.exp(log_sds), best, pairs, cells)


def answer(
    slopes: Floats, cuts: Floats, means: Floats, sds: Floats, rng: np.random.Generator
) -> tuple[np.ndarray, Floats]:
    """Answers under each person's own slopes and cuts, and their EAP scores under the truth."""
    trait = rng.normal(means, sds)
    latent = slopes * trait[:, None] + rng.logistic(size=slopes.shape)
    answers = (latent[:, :, None] > cuts).sum(axis=2)
    bounds = np.pad(cuts, ((0, 0), (0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    nodes, log_density = means[:, None] + sds[:, None] * _NODES, -0.5 * _NODES**2
    for j, people in enumerate(answers.T):
        lower, upper = (bounds[np.arange(len(people)), j, people + side, None] for side in (0, 1))
        predictor = slopes[:, [j]] * nodes
        log_density = log_density + np.log(
            expit(predictor - lower) - expit(predictor - upper) + 1e-300
        )
    return answers, np.vecdot(softmax(log_density, axis=1), nodes)
