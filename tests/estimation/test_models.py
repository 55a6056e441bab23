"""Estimates recover known truths, and avoid the traps that users of other packages fall into."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lvmodels as lv
from lvmodels.scoring.simulate import population

SYNTAX = "f =~ a + b + c + d + e + g"
TRUTH = "f =~ a + 0.8*b + 1.2*c + 0.9*d + 1.1*e + 0.7*g"
KINDS = {"numeric": [], "mixed": ["b", "c", "e"], "ordinal": list("abcdeg")}
ROUTES = [
    ("numeric", "ml"),
    ("numeric", "wlsmv"),
    ("mixed", "ml"),
    ("mixed", "wls"),
    ("ordinal", "ml"),
    ("ordinal", "wlsmv"),
]


def graded(syntax, ordered, **options):
    lines = [f"{item} | -0.8*t1 + 0.1*t2 + 1*t3" for item in ordered]
    return lv.Model("\n".join([syntax, *lines]), ordered=ordered, **options)


def sample(kind, n=600, seed=1):
    return graded(TRUTH, KINDS[kind]).simulate(n, seed).astype(float)


def studies(kind, n=500):
    model = graded(f"{TRUTH}; f ~ c(0, 0.5, -0.4)*1", KINDS[kind], group="study")
    return model.simulate(dict.fromkeys("xyz", n), seed=2)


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
def test_a_chain_of_shared_items_links_studies(kind, estimator):
    data = studies(kind, 800)
    for study, unasked in {"x": "deg", "y": "ag", "z": "abc"}.items():
        data.loc[data["study"] == study, list(unasked)] = np.nan
    fit = lv.Model(SYNTAX, ordered=KINDS[kind], group="study").fit(data, estimator)
    means = fit.parameters.query("lhs == 'f' and op == '~1' and free")
    assert (abs(means["est"] - [0.5, -0.4]) < 3.3 * means["se"]).all()
    assert fit.scores().notna().all(axis=None)
    assert fit.simulate({"z": 5}, seed=1)["a"].isna().all()
    assert not fit.dif(alpha=0.001)["flagged"].any()


def test_studies_that_no_item_links_are_refused():
    data = studies("ordinal")
    data.loc[data["study"] == "z", list("abc")] = np.nan
    data.loc[data["study"] != "z", list("deg")] = np.nan
    with pytest.raises(lv.DataError, match=r"links \['z'\]"):
        lv.Model(SYNTAX, ordered=True, group="study").fit(data)


@pytest.mark.parametrize("estimator", ["ml", "wlsmv"])
@pytest.mark.parametrize("partial", [(), ("c",)])
@pytest.mark.parametrize("category", [1, 3, 4])
def test_a_category_that_is_empty_in_one_group_can_be_scored_later(estimator, partial, category):
    data = studies("ordinal", 200)
    data = data[(data["study"] != "y") | (data["c"] != category)]
    fit = lv.Model(SYNTAX, ordered=True, group="study", group_partial=partial).fit(data, estimator)
    newcomers = data[data["study"] == "y"].iloc[[0] * 4].assign(c=[1, 2, 3, 4])
    assert fit.converged and fit.admissible
    assert (np.diff(fit.scores(newcomers)["f"]) > 0).all()


@pytest.mark.parametrize("kind", KINDS)
def test_contributions_are_each_rows_gradient_with_missing_answers_and_tied_labels(kind):
    data = sample(kind, 300)
    data = data.mask(np.random.default_rng(1).random(data.shape) < 0.15)
    model = lv.Model("f =~ a + p*b + p*c + d + e + g", ordered=KINDS[kind])
    fit = model.fit(data)
    layout, responses = fit.problem.layout, fit.problem.responses
    direction = np.random.default_rng(2).normal(size=layout.n_free) * 1e-5

    def slope(rows):
        method = type(fit.solution.estimator)(layout, responses.take(rows))
        up, down = (method.at(layout, fit.theta + s).value for s in (direction, -direction))
        return (up - down) / 2

    everyone = np.arange(len(data))
    for row in data.isna().drop_duplicates().index[:8]:
        own = slope(everyone) - slope(np.delete(everyone, row))
        assert fit.contributions().loc[row] @ direction == pytest.approx(own, rel=1e-3, abs=1e-9)


@pytest.mark.parametrize(("kind", "estimator"), ROUTES)
def test_contributions_predict_what_dropping_rows_does(kind, estimator):
    data, model = sample(kind, 3000), lv.Model(SYNTAX, ordered=KINDS[kind])
    data = data.mask(np.random.default_rng(1).random(data.shape) < 0.1)
    fit = model.fit(data, estimator)
    pull = fit.contributions()[:100].sum()
    predicted = -np.linalg.solve(fit.solution.point.information(), pull)
    actual = model.fit(data[100:], estimator).theta - fit.theta
    assert np.linalg.norm(actual - predicted) < 0.25 * np.linalg.norm(actual)


@pytest.mark.parametrize("kind", KINDS)
def test_whole_weights_act_as_repeated_rows(kind):
    data, model = sample(kind, 300), lv.Model(SYNTAX, ordered=KINDS[kind])
    data["w"] = data.index % 3
    repeated = model.fit(data.loc[data.index.repeat(data["w"])])
    assert_allclose(model.fit(data, weights="w").theta, repeated.theta, atol=1e-3)


@pytest.mark.parametrize(("kind", "estimator"), ROUTES)
def test_copying_each_person_within_a_cluster_adds_no_precision(kind, estimator):
    data, model = sample(kind).assign(person=range(600)), lv.Model(SYNTAX, ordered=KINDS[kind])
    once = model.fit(data, estimator, cluster="person")
    thrice = model.fit(pd.concat([data] * 3), estimator, cluster="person")
    assert_allclose(thrice.parameters["se"], once.parameters["se"], rtol=0.01)
    assert thrice.measures["chisq"] == pytest.approx(once.measures["chisq"], rel=0.01)


def test_shuffling_the_rows_changes_neither_the_reference_nor_anyones_score():
    data = studies("ordinal", 150).astype({"study": str})
    model, shuffled = lv.Model(SYNTAX, ordered=True, group="study"), data[::-1]
    fit, other = model.fit(data), model.fit(shuffled)
    assert other.problem.codebook.group_labels == ["x", "y", "z"]
    assert other.scores().index.equals(shuffled.index)
    assert_allclose(other.scores(prior="group")[::-1], fit.scores(prior="group"), atol=1e-4)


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


@pytest.mark.parametrize(
    ("syntax", "options", "fit_options", "message"),
    [
        ("f =~ a + b", {}, {}, "not identified"),
        ("f =~ NA*a + b + c + d", {"ordered": True}, {}, "not identified"),
        (f"{SYNTAX}; f ~ age", {}, {}, "Regressions"),
        (f"{SYNTAX}; a | t1", {}, {}, "not declared ordered"),
        ("f =~ a + b + c; f_se =~ d + e + g", {}, {}, "Rename 'f_se'"),
        (SYNTAX, {"group": "a"}, {}, "both the group and part of the model"),
        (SYNTAX, {"link": "logit"}, {}, "needs ordinal items"),
        (SYNTAX, {"group_equal": ["loadings"]}, {}, "need group="),
        (SYNTAX, {"ordered": True, "link": "logit"}, {"estimator": "wlsmv"}, "needs link"),
        (f"{SYNTAX}; a ~~ b", {"ordered": True}, {"estimator": "ml"}, "residual covariances"),
        (SYNTAX, {}, {"estimator": "wls", "priors": {"loadings": (1, 1)}}, "need a likelihood"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(syntax, options, fit_options, message):
    with pytest.raises(lv.ModelError, match=message):
        lv.Model(syntax, **options).fit(sample("ordinal"), **fit_options)


def test_a_numeric_item_that_is_constant_in_one_group_is_refused():
    data = studies("numeric")
    data.loc[data["study"] == "y", "b"] = 1.0
    with pytest.raises(lv.DataError, match="'b' does not vary in the group 'y'"):
        lv.Model(SYNTAX, group="study").fit(data)


def test_twopl_refuses_an_item_that_is_not_binary():
    data = sample("ordinal")
    data[["a", "b"]] = data[["a", "b"]] > 2
    with pytest.raises(lv.DataError, match=r"Item 'c'.*lv\.grm"):
        lv.twopl(list("abc")).fit(data)


def test_a_model_with_nothing_free_is_refused():
    model = lv.Model("f =~ 1*a + 1*b; f ~~ 1*f; a | 0*t1; b | 0*t1", ordered=True)
    with pytest.raises(lv.ModelError, match="fixes every parameter"):
        model.fit(model.simulate(100, seed=1))
