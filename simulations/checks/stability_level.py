"""How often each stability test rejects at the 5% level when no item parameter changes.

The rows are designs and the columns covariates. `tied` is a number that 60% of people share, and
`rare` has a level with 2% of them. Under `trait differs`, every covariate shifts the trait's mean
by up to 1 SD, and only the items are tested. Under `short form`, who was asked the last two items
depends on `continuous` and `nominal`; under `groups`, the group of a multigroup model does.
"""

import numpy as np
import pandas as pd

import lvmodels as lv
from simulations import Results, Study, designs

REPLICATIONS = 2000

_CONDITIONS = [
    {"design": "graded", "n": 1000},
    {"design": "graded", "n": 250},
    {"design": "binary", "n": 1000},
    {"design": "numeric", "n": 1000},
    {"design": "numeric", "n": 250},
    {"design": "wlsmv", "n": 1000},
    {"design": "weights", "n": 1000},
    {"design": "clusters", "n": 1000},
    {"design": "short form", "n": 1000},
    {"design": "groups", "n": 1000},
    {"design": "trait differs", "n": 1000},
]
_ITEMS = ["y1", "y2", "y3", "y4", "y5"]
_LOADINGS = np.array([1.0, 0.8, 1.2, 0.9, 1.1])
_THRESHOLDS = np.linspace(-2, 2, 6) + np.linspace(-0.8, 0.8, 5)[:, None]


def _draw(rng: np.random.Generator, design: str, n: int) -> tuple[str, pd.DataFrame]:
    cluster = np.arange(n) // 10 if design == "clusters" else np.arange(n)

    def by_cluster(values: np.ndarray) -> np.ndarray:
        return values[cluster]

    covariates = {
        "continuous": rng.normal(size=n),
        "tied": by_cluster(rng.integers(1, 40, n) * (rng.random(n) > 0.6)),
        "five values": rng.integers(0, 5, n),
        "rare": rng.choice(4, n, p=[0.02, 0.28, 0.4, 0.3]),
        "nominal": by_cluster(rng.integers(0, 4, n) * 1.0),
    }
    trait = np.sqrt(0.3) * by_cluster(rng.normal(size=n)) + np.sqrt(0.7) * rng.normal(size=n)
    if design == "trait differs":
        trait += sum((z - z.min()) / np.ptp(z) for z in covariates.values()) - 2.3
    predictor = np.outer(trait, _LOADINGS)
    answers = predictor + rng.normal(size=predictor.shape)
    if design != "numeric":
        cuts = _THRESHOLDS[:, 2:3] if design == "binary" else _THRESHOLDS
        answers = designs.graded_answers(predictor, cuts, rng)
    weight = rng.lognormal(0.15 * covariates["five values"], 0.4)
    data = pd.DataFrame(dict(zip(_ITEMS, answers.T, strict=True)) | covariates)
    special = rng.random(n) < 0.2 + 0.8 * ((data["continuous"] > 1) | (data["nominal"] == 0))
    if design == "short form":
        data[_ITEMS[3:]] = data[_ITEMS[3:]].where(special, axis=0)
    kinds = {"rare": pd.CategoricalDtype(range(4), ordered=True), "nominal": "category"}
    return design, data.astype(kinds).assign(weight=weight, cluster=cluster, group=special)


def _rejections(sample: tuple[str, pd.DataFrame]) -> dict[str, float]:
    design, data = sample
    model = lv.Model(
        f"f =~ {' + '.join(_ITEMS)}",
        ordered=design != "numeric",
        group="group" if design == "groups" else None,
    )
    fit = model.fit(
        data,
        "wlsmv" if design == "wlsmv" else "ml",
        weights="weight" if design == "weights" else None,
        cluster="cluster" if design == "clusters" else None,
    )
    covariates = data.columns.drop([*_ITEMS, "weight", "cluster", "group"]).tolist()
    tests = fit.stability(covariates, "items" if design == "trait differs" else "all")
    return (tests["pvalue"] < 0.05).to_dict()


STUDY = Study(_draw, {"rejects": _rejections}, _CONDITIONS)


def summarise(results: Results) -> pd.DataFrame:
    """A row per design and sample size."""
    return results.summary().pivot_table("mean", ["design", "n"], "outcome", sort=False)
