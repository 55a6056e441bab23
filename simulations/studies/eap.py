"""The second paper's study: does a group's own prior make its members' scores more accurate?"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import lvmodels as lv
from lvmodels import limits
from lvmodels.arrays import Floats
from lvmodels.errors import require_choice
from simulations.runner.study import Study

REPLICATIONS = 500
N_GROUPS = 5
MEANS = {"none": (0.0, 0.0), "small": (-0.5, 0.5), "large": (-3.0, 3.0)}
SDS = {"none": (1.0, 1.0), "small": (0.8, 1.2), "large": (0.5, 2.0)}
#: How much the groups' means and standard deviations differ, in the order of the paper's Table 1.
CONDITIONS = [
    {"means": "none", "sds": "none"},
    {"means": "small", "sds": "none"},
    {"means": "large", "sds": "none"},
    {"means": "none", "sds": "small"},
    {"means": "none", "sds": "large"},
    {"means": "large", "sds": "small"},
    {"means": "small", "sds": "small"},
    {"means": "large", "sds": "large"},
    {"means": "small", "sds": "large"},
]


@dataclass(frozen=True)
class Sample:
    """Answers with a `group` column, each person's trait, and each group's population."""

    data: pd.DataFrame
    items: list[str]
    trait: Floats
    populations: pd.DataFrame


@dataclass(frozen=True)
class Questionnaire:
    """The items that every group answers. The defaults are the paper's.

    Parameters
    ----------
    items, categories
        The test's length, and the number of answers to each item.
    missing
        The share of answers that are missing completely at random.
    biased_items
        So many items have their location moved by U(-1, 1) in each group after the first. The
        fitted models still take them to be invariant.
    """

    items: int = 15
    categories: int = 2
    missing: float = 0.0
    biased_items: int = 0

    def __post_init__(self) -> None:
        ranges = {
            "items": (3, limits.ITEMS),
            "categories": (2, limits.CATEGORIES),
            "missing": (0, 0.9),
            "biased_items": (0, self.items),
        }
        for option, (low, high) in ranges.items():
            if not low <= (value := getattr(self, option)) <= high:
                raise lv.ModelError(f"{option} must be from {low} to {high}, not {value}.")

    def draw(self, rng: np.random.Generator, means: str, sds: str) -> Sample:
        """Five groups' answers, with new populations and items each time."""
        sizes = rng.integers(400, 1501, N_GROUPS)
        mean = np.append(0.0, rng.uniform(*MEANS[means], N_GROUPS - 1))
        sd = np.append(1.0, rng.uniform(*SDS[sds], N_GROUPS - 1))
        group = np.repeat(np.arange(N_GROUPS), sizes)
        trait = rng.normal(mean[group], sd[group])

        shape = (len(group), self.items)
        slopes = rng.uniform(0.8, 1.5, self.items)
        locations = rng.uniform(-3, 3, (self.items, self.categories - 1))
        response = trait[:, None] + rng.logistic(size=shape) / slopes
        skipped = rng.random(shape) < self.missing
        bias = rng.uniform(-1, 1, (N_GROUPS, self.items))
        bias[0] = bias[:, self.biased_items :] = 0
        answers = ((response - bias[group])[:, :, None] > locations).sum(axis=2)

        items = [f"y{j + 1}" for j in range(self.items)]
        data = pd.DataFrame(answers, columns=items).mask(skipped).assign(group=group + 1)
        populations = {"group": 1 + np.arange(N_GROUPS), "true_mean": mean, "true_sd": sd}
        return Sample(data, items, trait, pd.DataFrame(populations))


def study(
    questionnaire: Questionnaire | None = None, method: str = "eap", unscaled_traits: bool = False
) -> Study:
    """The paper's nine conditions and three approaches, and the two-step approach it recommends.

    `method` is the kind of score, "eap" or "map". With `unscaled_traits` only the scores are
    standardised, which departs from the paper's text but agrees better with its results.
    """
    require_choice("method", method, ("eap", "map"))
    methods = {
        ("MGM", "two-step"): partial(multigroup, method=method),
        "SGM": partial(single_group, method=method),
        "MMGM": partial(modified_multigroup, method=method),
    }
    compare = partial(_each_accuracy, unscaled_traits=unscaled_traits)
    return Study((questionnaire or Questionnaire()).draw, methods, CONDITIONS, compare)


def multigroup(sample: Sample, method: str) -> list[pd.DataFrame]:
    """One fit with free means and variances: scored under each group's prior, then N(0, 1)."""
    fit = lv.grm(sample.items, group="group").fit(sample.data)
    return [fit.scores(method=method, prior=prior) for prior in ("group", "fixed")]


def single_group(sample: Sample, method: str) -> pd.DataFrame:
    """The groups are ignored."""
    return lv.grm(sample.items).fit(sample.data).scores(method=method)


def modified_multigroup(sample: Sample, method: str) -> pd.DataFrame:
    """The groups are kept, but all are held to N(0, 1)."""
    everything = ["loadings", "thresholds", "means", "lv.variances"]
    fit = lv.grm(sample.items, group="group", group_equal=everything).fit(sample.data)
    return fit.scores(method=method, prior="group")


def accuracy(sample: Sample, scores: pd.DataFrame, unscaled_traits: bool = False) -> pd.DataFrame:
    """A row of outcomes per group, among the people who gave an answer.

    Traits and scores are each standardised by their own mean and SD in the first group.
    """
    answered = scores["theta"].notna().to_numpy()
    group = sample.data["group"].to_numpy()[answered]
    trait, (score, error) = sample.trait[answered], scores.to_numpy()[answered].T
    truth = trait if unscaled_traits else _on_first_groups_scale(trait, group)
    difference = truth - _on_first_groups_scale(score, group)
    outcomes = [
        {
            "size": members.sum(),
            "reliability_index": np.corrcoef(trait[members], score[members])[0, 1],
            "model_reliability": 1 / (1 + np.mean(error[members] ** 2) / score[members].var()),
            "raw_difference": difference[members].mean(),
            "rmsd": np.sqrt(np.mean(difference[members] ** 2)),
        }
        for members in (group == label for label in sample.populations["group"])
    ]
    overall = np.corrcoef(trait, score)[0, 1]
    return sample.populations.join(pd.DataFrame(outcomes)).assign(overall_reliability_index=overall)


def _each_accuracy(
    sample: Sample, scores: dict[str, pd.DataFrame], unscaled_traits: bool
) -> dict[str, pd.DataFrame]:
    return {method: accuracy(sample, scored, unscaled_traits) for method, scored in scores.items()}


def _on_first_groups_scale(values: Floats, group: Floats) -> Floats:
    first = values[group == 1]
    return (values - first.mean()) / first.std(ddof=1)
