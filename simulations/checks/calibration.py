"""Simulation-based calibration of the sampler, and the coverage of 90% score intervals.

Parameters are drawn from the prior, 200 people answer, and each true value is ranked among 99
posterior draws. Loadings are N(1.5, 0.4); the other priors are the defaults. In the latent
regression, the trait's mean and log SD follow a covariate. Hierarchical items draw their locations
and log loadings from normals with unknown means and SDs.

Ranks are uniform if the posterior is right: `pvalue` tests that in ten bins for each parameter, and
gives the smallest after Bonferroni's correction. `outer_ranks` should be .2 and `mean_rank` .5.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.stats import chisquare

import lvmodels as lv
from lvmodels.arrays import Floats
from lvmodels.bayes import free
from lvmodels.bayes.effects import Effects
from lvmodels.bayes.traits import new_answers, prior_factors
from simulations import Results, Study, cross
from simulations.resampling import Resampler

REPLICATIONS = 200

_PEOPLE, _RANKED, _THINNING = 200, 99, 2
#: Items, categories and groups.
_DESIGNS = {
    "2PL, two groups": (6, 2, 2),
    "graded": (4, 4, 1),
    "latent regression": (4, 3, 1),
    "hierarchical items": (6, 2, 1),
}
_OF_THE_USER = "ranked"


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
    with pm.Model() as pymc_model:
        model.to_pymc(template, **_options(design, n_items))
    return Resampler(model, template, pymc_model)


def _options(design: str, n_items: int) -> dict[str, Any]:
    """With the user's own variables, of which those to be ranked are in one vector."""
    if design == "hierarchical items":
        means = pm.Normal("means", [0.0, 0.3], [0.5, 0.2])
        sds = pm.Gamma("sds", [7, 4], [9, 20])
        pm.Deterministic(_OF_THE_USER, pt.concatenate([means, sds]))
        locations = pm.Normal("locations", means[0], sds[0], shape=n_items)
        loadings = pt.exp(means[1] + sds[1] * pm.Normal("z", shape=n_items))
        return {"parameters": {"item_locations": locations, "loadings": loadings}}
    options: dict[str, Any] = {"priors": {"loadings": (1.5, 0.4)}}
    if design == "latent regression":
        slopes, covariate = pm.Normal(_OF_THE_USER, 0, [0.5, 0.2]), np.linspace(-1.7, 1.7, _PEOPLE)
        options |= {"trait_mean": slopes[0] * covariate, "trait_sd": pt.exp(slopes[1] * covariate)}
    return options


def _draw(rng: np.random.Generator, design: str) -> _Sample:
    sampler = _sampler(design)
    layout, group = sampler.problem.layout, sampler.problem.data["group"].to_numpy()
    places, variables = free.places(layout), sampler.pymc_model.named_vars
    names = [name for name in (*places, *Effects._fields, _OF_THE_USER) if name in variables]
    values = pm.draw([variables[name] for name in names], random_seed=rng, mode="FAST_COMPILE")
    prior = dict(zip(names, values, strict=True))
    effects, theta = Effects(*map(prior.get, Effects._fields)), np.empty(layout.n_free)
    for name, at in places.items():
        theta[at] = prior[name]

    trait = np.empty((_PEOPLE, 1))
    for g, matrices in enumerate(layout.all_matrices(theta)):
        members = group == g
        trait[members] = prior_factors(matrices, effects.of_people(members), members.sum(), rng)
    answers = new_answers(layout, theta, effects, group, rng, trait)
    data = pd.DataFrame(answers, columns=list(sampler.model.items)).assign(group=group)
    return _Sample(sampler, data, np.append(theta, prior.get(_OF_THE_USER, [])), trait, rng)


def _ranks(sample: _Sample) -> pd.DataFrame:
    """A row per parameter."""
    post = sample.sampler.sample(sample.data, _RANKED * _THINNING, sample.rng)
    scores = post.scores(prior="group", draws=50)
    covered = (scores["lower"] < sample.trait) & (sample.trait < scores["upper"])
    draws, posterior = post.theta, post.idata["posterior"]
    if _OF_THE_USER in posterior:
        draws = np.dstack([draws, posterior[_OF_THE_USER].to_numpy()])
    outcomes = {
        "parameter": np.arange(len(sample.parameters)),
        "rank": (draws[0, ::_THINNING] < sample.parameters).sum(axis=0),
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
