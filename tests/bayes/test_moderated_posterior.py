"""Moderated models under a sparsity prior."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr

import lvmodels as lv
from lvmodels.bayes import sampling, whitening
from lvmodels.bayes.build import Options, build
from lvmodels.bayes.covariate_model import CovariateModel
from lvmodels.bayes.draws import Draws
from lvmodels.bayes.pointwise import log_likelihoods
from simulations.moderation_designs import planted

COVARIATES = ["age", "sex", "study"]


def near_the_mode(space, var_names, chains, draws, **_):
    """Normal draws in place of NUTS, which would take a minute to compile."""
    twin = whitening.Whitened(space.model, var_names)
    density = twin.model.compile_fn([twin.model.logp(), twin.model.dlogp()], point_fn=False)
    assert twin.adapt(lambda: density, whitening.flat(whitening.initial_point(space.model)))
    white = np.random.default_rng(1).normal(0, 0.5, (chains * draws, *twin.centre.type.shape))
    outputs = twin.model.replace_rvs_by_values([twin.model[name] for name in var_names])
    at = pytensor.function(twin.model.value_vars, outputs)
    by_name = zip(var_names, zip(*map(at, white), strict=True), strict=True)
    posterior = {name: np.reshape(parts, (chains, draws, -1)) for name, parts in by_name}
    dims = {name: ("chain", "draw", f"of_{name}") for name in var_names}
    variables = {name: (dims[name], posterior[name]) for name in var_names}
    coords = {"chain": range(chains), "draw": range(draws)}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coords)})


@pytest.fixture(scope="module")
def survey():
    return planted("smooth", 1)


@pytest.fixture(scope="module")
def post(survey):
    with (
        pytest.MonkeyPatch.context() as patch,
        pytensor.config.change_flags(mode="FAST_COMPILE"),
        pytest.warns(lv.FitWarning, match="effective draws"),
    ):
        patch.setattr(sampling, "run_nuts", near_the_mode)
        return lv.twopl(survey.items).sample(survey.data, moderate=COVARIATES, chains=2, draws=40)


def test_planted_bias_is_flagged_and_taken_out_of_the_gaps(post, survey):
    bias, searched = post.bias(), post.covariate_model.moderation.bias
    assert list(bias.items) == list(searched.items) and list(bias.gaps) == list(searched.gaps)
    flagged = bias.items.query("flagged")
    assert set(zip(flagged["item"], flagged["covariate"], strict=True)) == survey.biased
    for row in bias.gaps.itertuples():
        assert row.lower < survey.true_gap(row.covariate, row.level, row.reference) < row.upper
    assert ("q2", "sex") in zip(post.effects["subject"], post.effects["covariate"], strict=True)


def test_scores_are_near_the_best_and_the_same_alone_as_among_others(post, survey):
    best = post.scores(prior="group", draws=10)["score"].squeeze().to_numpy()
    rms, systematic = survey.errors(best)
    assert rms < 0.05 and systematic < 0.02
    assert post.calibration.population.cov.item() == pytest.approx(1)
    xr.testing.assert_allclose(
        post.scores(survey.data[5:6], draws=3), post.scores(draws=3).isel(person=[5]), atol=1e-4
    )


@pytest.mark.filterwarnings("ignore:.*Pareto")
def test_loo_prefers_it_to_one_model_for_everyone(post, survey):
    single = lv.twopl(survey.items).fit(survey.data)
    assert post.loo().elpd > -single.measures["aic"] / 2 + 100
    assert post.plausible_values(2, seed=1).shape == (2, 2000, 1)
    with pytest.raises(lv.ModelError, match="cannot be saved"):
        post.save("unused")


def test_coefficients_mean_what_they_do_in_the_moderated_fit(bfi, uncompiled):
    """With marker items, groups, a cross-loading, a numeric item and missing covariates."""
    data, ordered = bfi[:400], ["A2", "A3", "N1", "N2", "N3"]
    model = lv.Model("f =~ A2 + A3 + A5; g =~ N1 + N2 + N3 + A3", ordered=ordered, group="gender")
    moderated = model.moderate(data, ["education"], anchors=["A2"])
    problem, calibration = moderated.single.problem, moderated.moderation.calibration
    covariate_model = CovariateModel(problem, moderated.moderation)
    with pm.Model() as pymc_model:
        build(problem, model.structure, Options(), False, covariate_model)
    labels = pd.Series(pymc_model.coords["effect"])
    assert not labels.str.startswith("A2").any()
    of_items = ~labels.str.match("[fg] ")  # the factors' also rescale the whole sample
    coefficients = np.random.default_rng(1).normal(0, 0.2, len(labels)) * of_items.to_numpy()
    posterior = xr.Dataset({"moderation": (("chain", "draw", "effect"), coefficients[None, None])})
    idata = xr.DataTree.from_dict({"posterior": posterior.assign_coords(chain=[0], draw=[0])})
    draws = Draws(problem, calibration.theta[None, None], idata, "", covariate_model)
    expected = replace(calibration, coefficients=draws.coefficients[0]).loglik(data)
    np.testing.assert_allclose(log_likelihoods(draws)["answers"][0, 0], expected, atol=0.01)


@pytest.mark.parametrize(
    ("asked", "options", "message"),
    [
        ({"weights": "age"}, {}, "cannot honour weights"),
        ({"force": [("A2", "gender", "log_gaps")]}, {}, "log_gaps of 'A2' cannot move"),
        ({}, {"trait_mean": 1.0}, "without moderate"),
    ],
)
def test_what_a_posterior_cannot_honour_is_refused(asked, options, message, bfi):
    moderated = lv.grm(["A2", "A3", "A5"]).moderate(bfi[:300], ["gender"], **asked)
    with pytest.raises(lv.ModelError, match=message):
        moderated.sample(**options)
