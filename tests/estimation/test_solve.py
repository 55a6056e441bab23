"""Every estimator recovers known truths, and says when its solution cannot be trusted."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lvmodels as lv
from lvmodels.generating.population import population
from six_items import KINDS, ROUTES, SYNTAX, TRUTH, graded, sample


def assert_recovers(fit, truth, n):
    """All estimates together lie inside their 99.9% confidence region."""
    error = fit.theta - fit.problem.layout.project(population(truth, n).groups)
    wald = error @ np.linalg.solve(fit.covariance, error)
    assert fit.converged and fit.admissible
    assert stats.chi2.sf(wald, len(error)) > 0.001
    assert fit.measures["pvalue"] > 0.001


def test_three_correlated_factors_are_recovered_by_marginal_ml():
    syntax = "f =~ a + b + c; g =~ d + e + i; h =~ j + k + l"
    truth = graded(f"{syntax}; f ~~ 0.5*g + -0.3*h; g ~~ 0.2*h", list("abcdeijkl"))
    fit = truth.replace(syntax=syntax).fit(truth.simulate(600, seed=1))
    assert fit.estimator == "ml"
    assert_recovers(fit, truth, 600)


@pytest.mark.parametrize("link", ["probit", "logit"])
def test_mixed_items_are_recovered_by_marginal_ml(link):
    truth = graded(f"{TRUTH}; a ~ 10*1; d ~~ 2.5*d; f ~~ 1.5*f", KINDS["mixed"], link=link)
    assert_recovers(truth.replace(syntax=SYNTAX).fit(truth.simulate(3000, seed=1)), truth, 3000)


@pytest.mark.parametrize(("kind", "estimator"), ROUTES)
def test_pairs_that_nobody_answered_leave_the_degrees_of_freedom(kind, estimator):
    data, model = sample(kind, 2000), lv.Model(SYNTAX, ordered=KINDS[kind])
    data.loc[:999, ["a", "b"]] = data.loc[1000:, "g"] = np.nan
    fit = model.fit(data, estimator)
    assert fit.measures["df"] == 9 - 2
    assert np.isnan(fit.residuals.loc["a", "g"])
    assert_recovers(fit, graded(TRUTH, KINDS[kind]), 2000)


@pytest.mark.parametrize(("kind", "estimator"), ROUTES)
@pytest.mark.parametrize("std_lv", [False, True])
@pytest.mark.parametrize("first", [-1.0, 0.15])
def test_a_reversed_or_weak_first_item_does_not_derail_the_fit(kind, estimator, std_lv, first):
    truth = graded(TRUTH.replace("=~ a", f"=~ {first}*a"), KINDS[kind])
    data = truth.simulate(1000, seed=3, with_factors=True)
    fit = lv.Model(SYNTAX, ordered=KINDS[kind], std_lv=std_lv).fit(data, estimator)
    assert fit.converged and fit.admissible
    assert fit.scores()["f"].corr(data["f"]) * np.sign(first) > 0.8


def test_a_negative_variance_converges_but_is_not_admissible():
    cov = [[1, 0.7, 0.7], [0.7, 1, 0.3], [0.7, 0.3, 1]]
    values = np.random.default_rng(1).multivariate_normal(np.zeros(3), cov, 500)
    with pytest.warns(lv.FitWarning, match="variance of a is negative"):
        fit = lv.Model("f =~ a + b + c").fit(pd.DataFrame(values, columns=list("abc")))
    assert fit.converged and not fit.admissible
    assert "inadmissible" in fit.summary()


@pytest.mark.parametrize(("kind", "estimator"), ROUTES)
def test_a_model_without_degrees_of_freedom_passes_no_cutoff(kind, estimator):
    model = lv.Model("f =~ a + b + c", ordered=set(KINDS[kind]) & set("abc"))
    measures = model.fit(sample(kind), estimator).measures
    assert measures["df"] == 0
    assert measures[["rmsea", "pvalue"]].isna().all()
