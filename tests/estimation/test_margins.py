"""M2 and C2 under missing answers, for any integrator and family."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lvmodels as lv
from lvmodels.estimation import margins
from lvmodels.likelihood import choice

ITEMS = [f"q{j}" for j in range(8)]
TWO_FACTORS = "f =~ q0 + q2 + q4 + q6; g =~ q1 + q3 + q5 + q7"


def answers(rng, n, correlation=1.0):
    """Odd and even items measure two traits."""
    traits = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], n)
    latent = np.tile(traits, 4) * np.linspace(1.3, 2.1, 8) + rng.logistic(size=(n, 8))
    return pd.DataFrame(np.digitize(latent, [-1.2, 0.2, 1.6]), columns=ITEMS, dtype=float)


def screened(data):
    data = data.copy()
    data.loc[data["q0"] == 0, "q2":] = np.nan
    return data


def test_under_skip_logic_the_statistic_has_the_mean_and_variance_of_its_chi_square():
    rng, model = np.random.default_rng(1), lv.grm(ITEMS)
    tests = [model.fit(screened(answers(rng, 600))).solution.test for _ in range(100)]
    statistics = np.array([test.statistic for test in tests])
    assert {test.df for test in tests} == {20}
    assert statistics.mean() == pytest.approx(20, abs=3 * np.sqrt(40 / 100))
    assert statistics.std() == pytest.approx(np.sqrt(40), rel=0.25)


def test_under_skip_logic_a_missing_factor_is_found():
    data = screened(answers(np.random.default_rng(2), 1000, correlation=0.7))
    assert lv.grm(ITEMS).fit(data).measures["pvalue"] < 1e-6


def test_skip_logic_leaves_a_true_model_no_residual_correlations():
    fit = lv.grm(ITEMS).fit(screened(answers(np.random.default_rng(3), 30_000)))
    assert np.abs(fit.residuals.to_numpy()).max() < 0.02
    assert fit.measures["pvalue"] > 0.001


def test_a_few_gaps_hardly_move_the_indices_of_real_answers():
    items = ["N1", "N2", "N3", "N4", "N5"]
    data = lv.datasets.bfi()[items].dropna()
    gaps = data.mask(np.random.default_rng(4).random(data.shape) < 0.005)
    whole, gapped = (lv.grm(items).fit(d).measures[["rmsea", "cfi", "srmr"]] for d in (data, gaps))
    assert_allclose(gapped, whole, rtol=0.04)


@pytest.mark.parametrize("gaps", [False, True])
def test_propagation_gives_the_test_and_residuals_of_the_exact_grid(monkeypatch, gaps):
    data = answers(np.random.default_rng(5), 1500, correlation=0.6)
    data["q7"] += np.random.default_rng(6).normal(size=1500)
    data = screened(data) if gaps else data
    model = lv.Model(f"{TWO_FACTORS}; f =~ q3", ordered=ITEMS[:7])
    exact = model.fit(data, "ml")
    monkeypatch.setattr(choice, "MOST_ON_SEARCHED_GRID", 0)
    monkeypatch.setattr(choice, "MOST_ON_GRID", 0)
    propagated = model.fit(data, "ml")
    assert propagated.solution.estimator.integrator.n_sites == 4
    assert propagated.measures["df"] == exact.measures["df"] == 18
    assert propagated.measures["chisq"] == pytest.approx(exact.measures["chisq"], rel=0.01)
    assert_allclose(propagated.residuals, exact.residuals, atol=0.001)


def test_a_residual_covariance_removes_the_misfit_that_it_describes():
    rng = np.random.default_rng(7)
    latent = rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 6))
    latent[:, 4:] += 0.8 * rng.normal(size=(2000, 1))
    data = pd.DataFrame(np.digitize(latent, [-1, 0, 1]), columns=ITEMS[:6])
    syntax = "f =~ " + " + ".join(data)
    without, freed = (
        lv.Model(text, ordered=True).fit(data, "ml").measures
        for text in (syntax, f"{syntax}; q4 ~~ q5")
    )
    assert without["pvalue"] < 1e-6
    assert freed["df"] == 8
    assert freed["pvalue"] > 0.001


def test_a_test_too_large_to_afford_is_left_out_and_the_rest_is_kept(monkeypatch):
    monkeypatch.setattr(margins, "_MOST_ENTRIES", 100)
    fit = lv.grm(ITEMS).fit(answers(np.random.default_rng(8), 500))
    assert "C2 on 52 margins" in fit.why_untested
    assert fit.measures[["chisq", "rmsea", "cfi"]].isna().all()
    assert fit.measures["df"] == 20
    assert 0 < fit.measures["srmr"] < 0.05
