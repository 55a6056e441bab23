from dataclasses import replace

import arviz as az
import numpy as np
import pymc as pm
import pytest
from pymc.testing import mock_sample
from scipy.stats import kstest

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
    def from_the_prior(space, var_names, draws, chains, **_):
        return mock_sample(draws, model=space.model, chains=chains, var_names=var_names)

    monkeypatch.setattr(sampling, "run_nuts", from_the_prior)


def test_the_posterior_converges_on_the_estimates_and_their_errors(post, data):
    fit = MODEL.fit(data)
    assert post.converged and "converged" in repr(post)
    free = fit.parameters["free"]
    sampled, expected = post.parameters[free], fit.parameters[free]
    assert (np.abs(sampled["est"] - expected["est"]) < 0.6 * expected["se"]).all()
    np.testing.assert_allclose(sampled["sd"], expected["se"], rtol=0.2)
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
def test_other_data_and_priors_are_sampled_without_compiling(post, bfi, monkeypatch):
    nutpie = pytest.importorskip("nutpie")
    monkeypatch.delattr(nutpie, "compile_pymc_model")
    other, priors = bfi[1000:1700], {"loadings": (0, 0.1)}  # O4 is now keyed the other way
    refit = MODEL.sample(other, seed=1, chains=1, draws=200, tune=200, priors=priors)
    mode = MODEL.fit(other, priors=priors).parameters.query("op == '=~'")
    np.testing.assert_allclose(refit.parameters["est"][mode.index], mode["est"], atol=0.02)
    assert refit.idata["log_likelihood"].indexes["person"].equals(other.index)


@pytest.mark.filterwarnings("ignore:Variables .* look discrete")
def test_arviz_checks_the_answers_given_and_no_others(post, data):
    given = data[list(MODEL.items)]
    assert given.isna().any(axis=None)
    tree = post.predictive(draws=200, seed=1)
    for item, answers in given.items():
        assert tree["observed_data"][item].to_numpy().tolist() == answers.dropna().tolist()
    pit = az.loo_pit(tree)
    assert all(kstest(pit[item], "uniform").pvalue > 0.001 for item in MODEL.items)
    for plot in (az.plot_ppc_rootogram, az.plot_ppc_pit, az.plot_ppc_tstat, az.plot_loo_pit):
        plot(tree, var_names="A2", backend="none")
    az.plot_ppc_dist(tree, var_names="A2", kind="ecdf", num_samples=5, backend="none")
    assert az.compare({"one": post.idata, "same": post.idata})["elpd_diff"].max() == 0


def test_pymc_predicts_and_evaluates_an_extended_model_directly(post, data, uncompiled):
    few = post.idata.isel(draw=slice(3), missing_dims="ignore")
    expected = few["log_likelihood"]["answers"]
    with MODEL.to_pymc(data) as pymc_model:
        pm.Deterministic("steepest", pymc_model["loadings"].max())
        predicted = pm.sample_posterior_predictive(few, progressbar=False, random_seed=1)
        sampled = pm.compute_log_likelihood(few, extend_inferencedata=False, progressbar=False)
    np.testing.assert_allclose(sampled["answers"], expected, atol=1e-6)
    answers = predicted["posterior_predictive"]["answers"]
    observed = post.idata["observed_data"]["answers"]
    item = post.idata["constant_data"]["answer_item"]
    by_item = [part.groupby(item).mean(...) for part in (answers, observed)]
    np.testing.assert_allclose(*by_item, atol=0.12)
    assert answers.min() == observed.min() == 0
    az.plot_ppc_rootogram(predicted, backend="none")
    assert np.array_equal(lv.Posterior.from_idata(MODEL, data, post.idata).theta, post.theta)
