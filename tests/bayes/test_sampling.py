from dataclasses import replace

import arviz as az
import numpy as np
import pymc as pm
import pytest
from pymc.testing import mock_sample

import lvmodels as lv
from lvmodels.bayes import convergence, sampling

#: The first item is weak and reverse-keyed, so it cannot hold the factor's sign by itself.
MODEL = lv.grm(["O4", "A2", "A3", "A5"], link="probit")


@pytest.fixture(scope="module")
def data(bfi):
    return bfi[:500].assign(O4=7 - bfi["O4"]).set_index("p" + bfi.index[:500].astype(str))


@pytest.fixture(scope="module")
def post(data):
    return MODEL.sample(data, seed=1, chains=3, draws=1000, cores=1, progress=False)


@pytest.fixture
def mocked(monkeypatch, uncompiled):
    def from_the_prior(model, draws, chains, var_names, **_):
        return mock_sample(draws, model=model, chains=chains, random_seed=1, var_names=var_names)

    monkeypatch.setattr(pm, "sample", from_the_prior)


def test_the_posterior_converges_on_the_estimates_and_their_errors(post, data):
    fit = MODEL.fit(data)
    assert post.converged and "converged" in repr(post)
    free = fit.parameters["free"]
    found, expected = post.parameters[free], fit.parameters[free]
    assert (np.abs(found["est"] - expected["est"]) < 0.6 * expected["se"]).all()
    np.testing.assert_allclose(found["sd"], expected["se"], rtol=0.2)
    assert fit.scores()["theta"].corr(post.scores()["score"].to_pandas()["theta"]) > 0.999


def test_loo_is_per_person_and_close_to_aic(post, data):
    assert post.idata["log_likelihood"]["answers"].sizes["person"] == 500
    loo, measures = az.loo(post.idata), MODEL.fit(data).measures
    assert loo.elpd == pytest.approx(-measures["aic"] / 2, abs=3)
    assert post.loo().elpd == loo.elpd
    assert "loadings[theta=~A2]" in az.summary(post.idata, var_names="loadings").index


def test_each_sign_of_poor_convergence_is_named(post):
    apart = post.theta.copy()
    apart[0, :, 1] += 1
    assert "most on theta=~A2" in replace(post, theta=apart).status
    assert "effective draws" in replace(post, theta=post.theta[:, :20]).status
    assert "R-hat is unknown" in replace(post, theta=post.theta[:1]).status
    assert "3 transition(s) diverged" in convergence.status(post.convergence, 3, 3)


def test_sampled_factors_are_not_kept_and_have_no_loo(mocked, data):
    options = {"integrate": False, "draws": 5, "chains": 2}
    with pytest.warns(lv.FitWarning, match="Do not rely"):
        post = MODEL.sample(data, **options)
    assert "latent" not in post.idata["posterior"]
    with pytest.raises(lv.ModelError, match="marginal log-likelihood"):
        post.loo()
    with pytest.raises(lv.ModelError, match="no marginal log-likelihood"):
        MODEL.sample(data, log_likelihood=True, **options)


@pytest.mark.filterwarnings("ignore::lvmodels.errors.FitWarning")
def test_draws_too_steep_for_the_grid_are_sampled_again(mocked, monkeypatch, data):
    grids, build = [], sampling.build_problem

    def recording(*arguments):
        built = build(*arguments)
        grids.append(built[1])
        return built

    monkeypatch.setattr(sampling, "build_problem", recording)
    MODEL.sample(data, draws=5, chains=2, priors={"loadings": (5, 0.1)}, log_likelihood=False)
    assert len(grids) == 2 and grids[1][0] > 2 * grids[0][0]


def test_pymc_predicts_and_evaluates_an_extended_model_directly(post, data, uncompiled):
    few = post.idata.isel(draw=slice(3), missing_dims="ignore")
    expected = few["log_likelihood"]["answers"]
    with MODEL.to_pymc(data) as pymc_model:
        pm.Deterministic("steepest", pymc_model["loadings"].max())
        predicted = pm.sample_posterior_predictive(few, progressbar=False, random_seed=1)
        found = pm.compute_log_likelihood(few, extend_inferencedata=False, progressbar=False)
    np.testing.assert_allclose(found["answers"], expected)
    answers = predicted["posterior_predictive"]["answers"]
    observed = post.idata["observed_data"]["answers"]
    np.testing.assert_allclose(
        answers.mean(["chain", "draw", "person"]), observed.mean("person"), atol=0.12
    )
    assert np.array_equal(lv.Posterior.from_idata(MODEL, data, post.idata).theta, post.theta)
