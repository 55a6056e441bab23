"""Bias and coverage of marginal ML with many factors, for graded probit items and 1,000 people.

Five factors of four items correlate .4. The bifactor models have three specific factors of four
items, or of five binary ones. Two factors of five items have three residual covariances. With
floors, the five factors correlate .6, items are steeper, and three in four answers are the lowest.
Under skip logic, the half with low answers to a factor's first item skip its last two.

`coverage` is that of all free parameters' 95% `intervals`, and `structural_coverage` leaves out the
thresholds. `bias` is the standardised loadings' mean error, and `worst_bias` the furthest of any
one of them, which `noise`, the Monte Carlo error of one, inflates. `sampling_sd` is their SD.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from simulations import Results, Study, cross
from simulations import factor_designs as designs

REPLICATIONS = 60

_PEOPLE = 1000
_POPULATIONS = {
    "five factors": designs.correlated(5, 4),
    "bifactor": designs.bifactor(3, 4),
    "residual covariances": designs.with_residual_covariances(),
    "binary bifactor": designs.bifactor(3, 5, designs.BINARY),
    "floors": designs.correlated(5, 4, designs.FLOOR, correlation=0.6, steepness=1.3),
    "skip logic": designs.correlated(5, 4),
}


class _Sample(NamedTuple):
    population: designs.Population
    data: pd.DataFrame


def _draw(rng: np.random.Generator, design: str) -> _Sample:
    population = _POPULATIONS[design]
    data = population.draw(_PEOPLE, rng)
    return _Sample(population, designs.skipping(data, 4) if design == "skip logic" else data)


def _errors(sample: _Sample) -> pd.DataFrame:
    """A row per free parameter."""
    population = sample.population
    table = population.model.fit(sample.data).parameters.query("free")
    keys = list(zip(table["lhs"], table["op"], table["rhs"], strict=True))
    truth = [population.truth.get(key, population.truth.get(key[::-1])) for key in keys]
    standardised = population.standardised_loadings
    outcomes = {
        "parameter": np.arange(len(keys)),
        "is_threshold": (table["op"] == "|").astype(float),
        "covered": ((table["lower"] < truth) & (table["upper"] > truth)).astype(float),
        "error": table["std"] - [standardised.get(key, np.nan) for key in keys],
    }
    return pd.DataFrame(outcomes)


STUDY = Study(_draw, {"ml": _errors}, cross(design=list(_POPULATIONS)))


def summarise(results: Results) -> pd.DataFrame:
    """A row per design."""
    return results.table.groupby("design", sort=False).apply(_recovery)


def _recovery(rows: pd.DataFrame) -> pd.Series:
    errors = rows.groupby("parameter")["error"]
    return pd.Series(
        {
            "intervals": rows["covered"].count(),
            "coverage": rows["covered"].mean(),
            "structural_coverage": rows.loc[rows["is_threshold"] == 0, "covered"].mean(),
            "bias": rows["error"].mean(),
            "worst_bias": errors.mean().abs().max(),
            "noise": errors.sem().mean(),
            "sampling_sd": errors.std().mean(),
        }
    )
