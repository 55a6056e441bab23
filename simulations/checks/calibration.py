"""Simulation-based calibration of the sampler, and the coverage of 90% score intervals.

Parameters are drawn from the prior, 200 people answer, and each true value is ranked among 99
posterior draws. Loadings are N(1.5, 0.4); the other priors are the defaults. Ranks are uniform if
the posterior is right: `pvalue` tests that in ten bins for each parameter, and gives the smallest
after Bonferroni's correction. `outer_ranks` should be .2 and `mean_rank` .5.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from scipy.stats import chisquare

import lvmodels as lv
from lvmodels.analysis.simulate import simulate_values
from lvmodels.bayes import free
from lvmodels.graphs.structure import factor_moments
from simulations.resampling import Resampler, in_batches

REPLICATIONS = 200

_PEOPLE, _RANKED, _THINNING = 200, 99, 2
#: Items, categories and groups.
_DESIGNS = {"2PL, two groups": (6, 2, 2), "graded": (4, 4, 1)}


def run(replications: int, seed: int, n_jobs: int) -> pd.DataFrame:
    """A row per model."""
    rows = {}
    for name, design in _DESIGNS.items():
        results = in_batches(partial(_batch, design, seed), replications, n_jobs)
        ranks, covered, diverged = map(np.array, zip(*results, strict=True))
        counts = np.array([np.bincount(own // 10, minlength=10) for own in ranks.T])
        rows[name] = {
            "parameters": len(counts),
            "pvalue": min(chisquare(counts, axis=1).pvalue.min() * len(counts), 1),
            "mean_rank": ranks.mean() / _RANKED,
            "outer_ranks": counts[:, [0, -1]].sum() / counts.sum(),
            "divergent_share": diverged.mean() / (_RANKED * _THINNING),
            "score_coverage": covered.mean(),
        }
    return pd.DataFrame.from_dict(rows, "index")


def _batch(design: tuple[int, int, int], seed: int, numbers: Sequence[int]) -> list[tuple]:
    n_items, n_categories, n_groups = design
    items, group = [f"y{j + 1}" for j in range(n_items)], np.arange(_PEOPLE) % n_groups
    noisy = np.random.default_rng(0).normal(np.linspace(-2, 2, _PEOPLE), size=(n_items, _PEOPLE))
    template = pd.DataFrame(np.digitize(noisy.T, np.linspace(-1, 1, n_categories - 1)), None, items)
    model = lv.grm(items, group="group" if n_groups > 1 else None)
    sampler = Resampler(
        model, template.assign(group=group), priors={"loadings": (1.5, 0.4)}, nodes=64
    )
    layout = sampler.problem.layout
    variables = [sampler.pymc_model[name] for name in sampler.names]
    prior = pm.draw(variables, max(numbers) + 2, random_seed=seed, mode="FAST_COMPILE")
    truths = np.empty((max(numbers) + 2, layout.n_free))
    truths[:, np.concatenate(list(free.places(layout).values()))] = np.hstack(prior)
    results = []
    for number in numbers:
        rng = np.random.default_rng([seed, *design, number])
        trait, values = np.empty((_PEOPLE, 1)), np.empty((_PEOPLE, n_items))
        for g, m in enumerate(layout.all_matrices(truths[number])):
            trait[group == g] = rng.multivariate_normal(*factor_moments(m), (group == g).sum())
            values[group == g] = simulate_values(layout.items, m, trait[group == g], rng)
        data = pd.DataFrame(values, columns=items).assign(group=group)
        post = sampler.sample(data, _RANKED * _THINNING, rng)
        scores = post.scores(prior="group", draws=50)
        covered = (scores["lower"] < trait) & (trait < scores["upper"])
        ranks = (post.theta[0, ::_THINNING] < truths[number]).sum(axis=0)
        results.append((ranks, float(covered.mean()), post.divergences))
    return results
