"""How often honest answers are refused, and how often miscoded ones are.

Each data set has 4 to 12 items, ordinal or numeric, with random slopes, skew, keying and missing
answers. Codes replace 1% to 5% of answers. Studies have `n` people each.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import lvmodels as lv
from lvmodels.arrays import Floats
from simulations import Results, Study, cross

REPLICATIONS = 50


class _Questionnaire:
    """Random items, and ways to answer them."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.n_items = rng, int(rng.integers(4, 13))
        keys = np.where(rng.random(self.n_items) < rng.choice([0, 0.3]), -1, 1)
        self.slopes = keys * rng.uniform(1, 2.5, self.n_items)
        self.locations = rng.uniform(-0.8, 0.8) + rng.uniform(-0.5, 0.5, self.n_items)

    def rate(self, n: int, points: int, mean: float = 0, sd: float = 1) -> Floats:
        """Graded answers from 0 to `points` - 1."""
        trait = self.rng.normal(mean, sd, (n, 1))
        noise = self.rng.logistic(size=(n, self.n_items)) / np.abs(self.slopes)
        responses = np.sign(self.slopes) * (trait - self.locations) + noise
        cuts = np.linspace(-2.4, 2.4, points + 1)[1:-1]
        return np.digitize(responses, cuts).astype(float)

    def count(self, n: int, mean: float = 0) -> Floats:
        """Overdispersed counts."""
        log_rate = 0.25 * self.slopes * self.rng.normal(mean, 1, (n, 1)) + self.locations - 0.5
        return self.rng.negative_binomial(3, 3 / (3 + np.exp(log_rate))).astype(float)


type _Studies = Sequence[Floats]
type _Design = Callable[[_Questionnaire, int], _Studies]


def _likert(q: _Questionnaire, n: int) -> _Studies:
    return [q.rate(n, int(q.rng.integers(3, 10))) + q.rng.choice([0, 1, -2])]


def _uneven(q: _Questionnaire, n: int) -> _Studies:
    scales = [0, 25, 50, 75, 100], [1, 3, 5], [1, 3, 5, 7, 9], [-2, -1, 1, 2], [0, 1, 2, 4, 8]
    values = np.array(scales[q.rng.integers(len(scales))], float)
    return [values[q.rate(n, len(values), mean).astype(int)] for mean in (0, 1)]


def _small_groups(q: _Questionnaire, n: int) -> _Studies:
    points, sizes = int(q.rng.choice([4, 5, 7, 11])), [n, *q.rng.integers(15, 60, 4)]
    return [q.rate(size, points, q.rng.normal(0, 0.7)) + 1 for size in sizes]


def _far_group(q: _Questionnaire, n: int) -> _Studies:
    points = int(q.rng.choice([4, 5, 7]))
    return [q.rate(n, points), q.rate(n, points, q.rng.uniform(1.5, 3), q.rng.uniform(0.3, 1))]


def _coded(
    scale: range, codes: Sequence[int], one_item: bool, q: _Questionnaire, n: int
) -> _Studies:
    answers = q.rate(n, len(scale)) + scale.start
    declines = q.rng.random(answers.shape) < q.rng.uniform(0.01, 0.05)
    declines[:, 1:] &= not one_item
    declines[0, 0] = True
    return [np.where(declines, q.rng.choice(codes, answers.shape), answers)]


def _formats(first: range, second: range, one_item: bool, q: _Questionnaire, n: int) -> _Studies:
    usual, other = (q.rate(n, len(first)) + first.start for _ in range(2))
    changed = slice(1 if one_item else None)
    other[:, changed] = q.rate(n, len(second))[:, changed] + second.start
    return [usual, other]


HONEST: dict[str, _Design] = {
    "rating scales": _likert,
    "0 to 10": lambda q, n: [q.rate(n, 11, q.rng.uniform(-2, 2), 0.6)],
    "uneven codes": _uneven,
    "skewed counts": lambda q, n: [q.count(n), q.count(n, q.rng.uniform(-2, 2))],
    "sum scores": lambda q, n: [
        np.sum([q.rate(n, 4, mean) for _ in range(3)], 0) for mean in (0, -1.5)
    ],
    "small groups": _small_groups,
    "a far group": _far_group,
}
_CODES = {
    "7, 9 after 0-3": (range(4), [7, 9]),
    "8, 9 after 0-6": (range(7), [8, 9]),
    "8, 9 after 1-7": (range(1, 8), [8, 9]),
    "-1, -2 before 0-10": (range(11), [-1, -2]),
    "0 before 1-5": (range(1, 6), [0]),
    "6 after 1-5": (range(1, 6), [6]),
}
_FORMATS = {
    "1-5 with 1-7": (range(1, 6), range(1, 8)),
    "1-4 with 1-5": (range(1, 5), range(1, 6)),
    "0-4 with 1-5": (range(5), range(1, 6)),
}
_KINDS: list[tuple[Callable[..., Any], Mapping[str, tuple[Any, ...]]]] = [
    (_coded, _CODES),
    (_formats, _FORMATS),
]
MISCODED: dict[str, _Design] = {
    name + ", one item" * one_item: partial(design, *arguments, one_item)
    for design, cases in _KINDS
    for name, arguments in cases.items()
    for one_item in (False, True)
}


def draw(rng: np.random.Generator, design: str, n: int) -> tuple[lv.Model, pd.DataFrame]:
    """A model and its data."""
    studies = (HONEST | MISCODED)[design](_Questionnaire(rng), n)
    data = pd.DataFrame(np.concatenate(studies)).add_prefix("q")
    data = data.mask(rng.random(data.shape) < rng.choice([0, 0.1]))
    is_ordinal = bool(rng.random() < 0.5 and data.nunique().max() <= 15)
    model = lv.Model("f =~ " + " + ".join(data), ordered=is_ordinal, group="study")
    return model, data.assign(study=np.repeat(range(len(studies)), [len(s) for s in studies]))


def _refused(sample: tuple[lv.Model, pd.DataFrame]) -> dict[str, bool]:
    model, data = sample
    try:
        model.prepare(data)
    except lv.DataError as error:
        return {"refused": "missing=" in str(error)}  # not for an item that happens to be constant
    return {"refused": False}


STUDY = Study(draw, {"check": _refused}, cross(design=[*HONEST, *MISCODED], n=[40, 200, 1000]))


def summarise(results: Results) -> pd.DataFrame:
    """The share refused, by design and size."""
    return results.table.pivot_table("refused", "design", "n", sort=False).astype(float)
