"""Simulation-based calibration of the sampler, and the coverage of 90% score intervals.

Parameters are drawn from the prior, 200 people answer, and each true value is ranked among 99
posterior draws. Loadings are N(1.5, 0.4); the other priors are the defaults. Ranks are uniform if
the posterior is right: `pvalue` tests that in ten bins for each parameter, and gives the smallest
after Bonferroni's correction. `outer_ranks` should be .2 and `mean_rank` .5.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from scipy.stats import chisquare

import lvmodels as lv
from lvmodels.arrays import Floats
from lvmodels.bayes import free
from lvmodels.graphs.structure import factor_moments
from lvmodels.scoring.simulate import simulate_values
from simulations import Results, Study, cross
from simulations.resampling import Resampler

REPLICATIONS = 200

_PEOPLE, _RANKED, _THINNING = 200, 99, 2
#: Items, categories and groups.
_DESIGNS = {"2PL, two groups": (6, 2, 2), "graded": (4, 4, 1)}


class _Sample(NamedTuple):
    sampler: Resampler
    data: pd.DataFrame
    parameters: Floats
    trait: Floats
    rng: np.random.Generator


@cache
def _sampler(design: str) -> Resampler:
    """Compiled once per process, on a template in which every answer occurs."""
    n_items, n_categories, n_groups = _DESIGNS[design]
    items = [f"y{j + 1}" for j in range(n_items)]
    noisy = np.random.default_rng(0).normal(np.linspace(-2, 2, _PEOPLE), size=(n_items, _PEOPLE))
    answers = np.digitize(noisy.T, np.linspace(-1, 1, n_categories - 1))
    template = pd.DataFrame(answers, columns=items).assign(group=np.arange(_PEOPLE) % n_groups)
    model = lv.grm(items, group="group" if n_groups > 1 else None)
    return Resampler(model, template, priors={"loadings": (1.5, 0.4)}, nodes=64)


def _draw(rng: np.random.Generator, design: str) -> _Sample:
    sampler = _sampler(design)
    layout, group = sampler.problem.layout, sampler.problem.data["group"].to_numpy()
    places = free.places(layout)
    prior = pm.draw([sampler.pymc_model[n] for n in places], random_seed=rng, mode="FAST_COMPILE")
    parameters = np.empty(layout.n_free)
    for columns, values in zip(places.values(), prior, strict=True):
        parameters[columns] = values

    items = list(sampler.model.items)
    trait, answers = np.empty((_PEOPLE, 1)), np.empty((_PEOPLE, len(items)))
    for g, matrices in enumerate(layout.all_matrices(parameters)):
        members = group == g
        trait[members] = rng.multivariate_normal(*factor_moments(matrices), members.sum())
        answers[members] = simulate_values(layout.items, matrices, trait[members], rng)
    data = pd.DataFrame(answers, columns=items).assign(group=group)
    return _Sample(sampler, data, parameters, trait, rng)


def _ranks(sample: _Sample) -> pd.DataFrame:
    """A row per parameter."""
    post = sample.sampler.sample(sample.data, _RANKED * _THINNING, sample.rng)
    scores = post.scores(prior="group", draws=50)
    covered = (scores["lower"] < sample.trait) & (sample.trait < scores["upper"])
    outcomes = {
        "parameter": np.arange(len(sample.parameters)),
        "rank": (post.theta[0, ::_THINNING] < sample.parameters).sum(axis=0),
        "divergent_share": post.divergences / (_RANKED * _THINNING),
        "score_coverage": float(covered.mean()),
    }
    return pd.DataFrame(outcomes)


STUDY = Study(_draw, {"posterior": _ranks}, cross(design=list(_DESIGNS)))


def summarise(results: Results) -> pd.DataFrame:
    """A row per model."""
    return results.table.groupby("design", sort=False).apply(_uniformity)


def _uniformity(rows: pd.DataFrame) -> pd.Series:
    counts = pd.crosstab(rows["parameter"], rows["rank"] // 10)
    counts = counts.reindex(columns=range(10), fill_value=0).to_numpy()
    return pd.Series(
        {
            "pvalue": min(chisquare(counts, axis=1).pvalue.min() * len(counts), 1),
            "mean_rank": rows["rank"].mean() / _RANKED,
            "outer_ranks": counts[:, [0, -1]].sum() / counts.sum(),
            **rows[["divergent_share", "score_coverage"]].mean(),
        }
    )
