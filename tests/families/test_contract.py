"""Every entry of `FAMILIES` does all that an item type has to."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph import vectorize_graph
from scipy import special, stats

import lvmodels as lv
from forest import LVForest
from lvmodels.bayes import free
from lvmodels.families import FAMILIES

pytestmark = pytest.mark.parametrize("name", FAMILIES)
ITEMS = list("abcdef")
SLOPES = [1.6, 1.2, 1.8, 1.4, 1.5, 1.3]
NODES = np.linspace(-8, 8, 321)


def thresholds(name, j):
    """Three for most items and two for the first, as far as the family has so many."""
    family = FAMILIES[name]
    count = family.is_ordinal * min(2 + (j > 0), family.most_categories - 1)
    return 0.3 * j - 0.75 + 1.2 * (np.arange(count) - (count - 1) / 2)


def drawn(name, n, seed, bias=0.0):
    """Answers with their true traits; `bias` raises the last item's loading."""
    lines = [f"trait =~ {SLOPES[j] + bias * (j == 5)}*{item}" for j, item in enumerate(ITEMS)]
    for j, item in enumerate(ITEMS):
        lines += [f"{item} | {cut:.3f}*t{k}" for k, cut in enumerate(thresholds(name, j), 1)]
    syntax = "\n".join(lines)
    return lv.Model(syntax, family=name).simulate(n, seed, with_factors=True)


def model_of(name):
    return lv.Model(f"trait =~ {' + '.join(ITEMS)}", family=name, std_lv=True)


@cache
def fitted(name):
    data = drawn(name, 2000, seed=1).astype(float)
    data.loc[::7, "b"] = np.nan
    return model_of(name).fit(data), data


def loglik_at_nodes(name, fit, answers, theta):
    """One person's log-likelihood at the nodes, straight from the family's graph."""
    family, named = FAMILIES[name], {key: theta[i] for i, key in enumerate(fit.covariance.index)}
    trait, total = pt.dscalar(), 0.0
    for item, y in answers.dropna().items():
        predictor = named[f"trait=~{item}"] * trait
        if family.is_ordinal:
            categories = fit.calibration.codebook.categories[item]
            keys = [*(f"t{k}" for k in range(1, len(categories))), *family.extras]
            pool, k = [*(named[f"{item}|{key}"] for key in keys), -1e3, 1e3], categories.index(y)
            parameters = [pool[at] for at in family.reads(len(categories))[k]]
            total += family.logp(predictor, pt.constant(k), *parameters)
        else:
            sd, mean = named[f"{item}~~{item}"] ** 0.5, named[f"{item}~1"]
            cuts = -mean / sd, (1 - mean) / sd
            total += sum(
                y**k * family.logp(predictor / sd, pt.constant(k), *cuts) for k in range(3)
            )
    return vectorize_graph(total, {trait: pt.constant(NODES)})


def test_a_fit_recovers_the_values_that_its_answers_were_drawn_from(name):
    fit, _ = fitted(name)
    assert fit.converged and fit.admissible and fit.measures["pvalue"] > 0.001
    table = fit.parameters.query("op == '=~' or (op == '|' and rhs.str.match('t[0-9]'))")
    truth = np.concatenate([SLOPES, *(thresholds(name, j) for j in range(len(ITEMS)))])
    assert (np.abs(table["est"] - truth) < 4 * table["se"]).all() and table["se"].max() < 0.7


def test_a_persons_contribution_and_scores_follow_from_the_familys_graph(name):
    fit, data = fitted(name)
    shares = data[ITEMS].rank(pct=True)
    person = (shares.mean(axis=1)[data["b"].isna()] - 0.55).abs().idxmin()
    theta = pt.dvector()
    at_nodes = loglik_at_nodes(name, fit, data.loc[person, ITEMS], theta)
    marginal = pt.log(pt.exp(at_nodes) @ special.softmax(-(NODES**2) / 2))
    interpreted = pytensor.compile.Mode(linker="py", optimizer=None)
    outputs = [at_nodes, marginal, pt.grad(marginal, theta)]
    at_nodes, marginal, gradient = pytensor.function([theta], outputs, mode=interpreted)(fit.theta)
    assert fit.loglik()[person] == pytest.approx(marginal, abs=1e-4)
    assert_allclose(fit.solution.point.contributions()[person], gradient, atol=1e-3)
    posterior = special.softmax(at_nodes - NODES**2 / 2)
    expected = posterior @ NODES, NODES[posterior.argmax()], NODES[at_nodes.argmax()]
    scores = [fit.scores(data.loc[[person]], method).iloc[0, 0] for method in ("eap", "map", "ml")]
    assert scores[0] == pytest.approx(expected[0], abs=1e-3)
    assert_allclose(scores, expected, atol=0.026)  # half the nodes' spacing


def test_scores_are_calibrated_on_people_simulated_from_the_fit(name):
    fit, _ = fitted(name)
    people = fit.simulate(3000, seed=2, with_factors=True)
    scores = fit.scores(people)
    z = (people["trait"] - scores["trait"]) / scores["trait_se"]
    assert z.mean() == pytest.approx(0, abs=0.06) and z.std() == pytest.approx(1, abs=0.05)
    weighted = fit.scores(people, "wle")["trait"]
    assert np.isfinite(weighted).all() and stats.pearsonr(weighted, scores["trait"])[0] > 0.95


def test_sampling_has_the_fits_likelihood(name):
    fit, data = fitted(name)[0], fitted(name)[1][:150]
    # A few short steps, node by node: compiling would take longer than all other tests here.
    with pytensor.config.change_flags(mode="FAST_COMPILE"), np.errstate(all="ignore"):
        with fit.model.to_pymc(data):
            step = pm.NUTS(max_treedepth=2, early_max_treedepth=2, step_scale=0.05)
            quiet = {"progressbar": False, "compute_convergence_checks": False}
            idata = pm.sample(4, tune=0, chains=1, step=step, random_seed=1, **quiet)
            pm.compute_log_likelihood(idata, progressbar=False)
        draws, theta = idata["posterior"].isel(chain=0), np.empty((4, len(fit.theta)))
    for variable, at in free.places(fit.problem.layout).items():
        theta[:, at] = draws[variable]
    assert len(np.unique(theta, axis=0)) > 1
    last = replace(fit, theta=theta[-1]).loglik(data)
    assert_allclose(idata["log_likelihood"]["answers"][0, -1], last, atol=1e-3)


def test_a_forest_finds_the_group_with_a_biased_item_and_keeps_one_scale(name):
    sides = [drawn(name, 1500, seed, bias).assign(side=seed) for seed, bias in ((1, 0), (2, -2.6))]
    data = pd.concat(sides, ignore_index=True)
    grown = LVForest(model_of(name), ["side"], n_trees=3, seed=1).fit(data)  # the loading turns
    single = model_of(name).fit(data).scores()
    errors = [(s["trait"] - data["trait"]) for s in (grown.scores(), single)]
    assert errors[0].std() < errors[1].std()
    assert errors[0].groupby(data["side"]).mean().abs().max() < 0.1


def test_a_saved_fit_has_the_same_estimates_and_scores(name, tmp_path):
    fit, data = fitted(name)
    fit.save(tmp_path / "fit.lvm")
    loaded = lv.load(tmp_path / "fit.lvm")
    assert loaded.model == fit.model
    assert_allclose(loaded.parameters[["est", "se"]], fit.parameters[["est", "se"]])
    assert_allclose(loaded.scores(data), fit.scores())
