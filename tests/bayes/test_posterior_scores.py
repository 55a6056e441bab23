import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm

import lvmodels as lv
from lvmodels.bayes import free

AGREE = lv.datasets.BFI_SCALES["agree"]


@pytest.fixture(scope="module")
def post(bfi, laplace):
    return laplace(lv.grm(AGREE, group="gender"), bfi[:400], draws=20)


def exact_posterior(post, answers, prior):
    """One person's density on a fine grid, from the logistic curves themselves."""
    x, density = np.linspace(-12, 12, 24_001), 0.0
    for calibration in post.calibrations(20):
        m, at_draw = calibration.groups[0], norm.pdf(x, *prior)
        for j in np.flatnonzero(answers.notna()):
            cuts = np.r_[-np.inf, m.thresholds[j], np.inf][int(answers.iloc[j]) - 1 :]
            at_draw *= expit(m.loadings[j] * x - cuts[0]) - expit(m.loadings[j] * x - cuts[1])
        density = density + at_draw / at_draw.sum() / 20
    return x, density


@pytest.mark.parametrize("prior", [(0.0, 1.0), (1.5, 0.2), (0.0, 2.0)])
def test_scores_are_the_moments_and_quantiles_of_the_exact_posterior(post, prior):
    rows = pd.DataFrame([[6, 6, 6, 6, 1], [1, 1, 1, 1, 6], [3, np.nan, 5, 2, 4]], columns=AGREE)
    scores = post.scores(rows, prior).sel(factor="theta").to_dataframe()
    for i, answers in rows.iterrows():
        x, density = exact_posterior(post, answers, prior)
        mean = density @ x
        ends = np.interp([0.05, 0.95], density.cumsum() - density / 2, x)
        expected = [mean, np.sqrt(density @ (x - mean) ** 2), *ends]
        actual = scores.loc[i, ["score", "sd", "lower", "upper"]].to_numpy(float)
        np.testing.assert_allclose(actual, expected, atol=0.004)


def test_a_draw_far_from_all_the_others_counts_in_full(bfi, laplace):
    post = laplace(lv.grm(AGREE), bfi[:400], draws=20)
    post.theta[0, 1, free.places(post.problem.layout)["thresholds"]] += 12
    scores = post.scores(bfi[:50], prior=(0, 4)).sel(factor="theta")
    by_draw = [c.scores(bfi[:50], prior=(0, 4))["theta"] for c in post.calibrations(20)]
    np.testing.assert_allclose(scores["score"], np.mean(by_draw, axis=0), atol=1e-3)
    np.testing.assert_allclose(scores["calibration_sd"], np.std(by_draw, axis=0), atol=1e-3)


@pytest.mark.parametrize("prior", ["fixed", "group", "pooled"])
@pytest.mark.parametrize("ordered", [True, False, ["A2", "A3"]])
def test_without_parameter_uncertainty_scores_are_those_of_the_fit(bfi, laplace, ordered, prior):
    model = lv.Model("f =~ A2 + A3 + A4 + A5", ordered=ordered, group="gender")
    scores = laplace(model, bfi[:300], spread=0, draws=2).scores(prior=prior).sel(factor="f")
    expected = model.fit(bfi[:300]).scores(prior=prior)
    np.testing.assert_allclose(scores["score"], expected["f"], atol=1e-4)
    np.testing.assert_allclose(scores["sd"], expected["f_se"], atol=1e-4)
    assert scores["calibration_sd"].max() < 1e-6


@pytest.mark.parametrize("syntax", ["f =~ A2 + A3 + A5", "f =~ A2 + A3 + A5; g =~ N1 + N2 + N3"])
def test_the_variance_adds_that_between_draws_to_that_within_them(bfi, laplace, syntax):
    post = laplace(lv.Model(syntax, ordered=True), bfi[:300], draws=10)
    by_draw = [calibration.scores(bfi[:9]) for calibration in post.calibrations(10)]
    between = np.var([s["f"] for s in by_draw], axis=0)
    within = np.mean([s["f_se"] ** 2 for s in by_draw], axis=0)
    scores = post.scores(bfi[:9]).sel(factor="f")
    np.testing.assert_allclose(scores["calibration_sd"] ** 2, between, atol=1e-4)
    np.testing.assert_allclose(scores["sd"] ** 2, between + within, atol=1e-4)


def test_a_row_scores_alike_alone_in_a_batch_and_without_the_fitted_data(post, bfi):
    rows = bfi.loc[500:520, AGREE].set_axis(list("abcdefghijklmnopqrstu")).astype(float)
    rows.loc["c"] = np.nan
    bare = replace(post, problem=replace(post.problem, _data=None, _responses=None))
    batch = post.scores(rows)
    assert batch.sel(person="c").to_dataarray().isnull().all()
    alone = bare.scores(rows.loc[["e"]])
    np.testing.assert_allclose(
        alone.to_dataarray(), batch.sel(person=["e"]).to_dataarray(), atol=1e-9
    )
    with pytest.raises(lv.DataError, match="without the respondents"):
        bare.scores()


def test_memory_does_not_grow_with_the_number_of_draws(bfi, laplace):
    post, peaks = laplace(lv.grm(AGREE), bfi, draws=100), []
    for draws in (2, 2, 100):
        tracemalloc.start()
        post.scores(draws=draws)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_unlinked_groups_are_scored_only_within_group(bfi, laplace):
    post = laplace(lv.grm(AGREE, group="gender", group_equal=[]), bfi, draws=4)
    for ask in (post.scores, lambda: post.plausible_values(2)):
        with pytest.raises(lv.ModelError, match="share no scale"):
            ask()
    means = post.scores(within_group=True)["score"].to_pandas().groupby(bfi["gender"]).mean()
    assert means.abs().max(axis=None) < 0.02


def test_a_common_prior_gives_equal_answers_equal_scores_at_every_draw(post):
    summary = post.consistency(draws=10).summary().loc["theta"]
    assert (summary.loc[["fixed", "pooled"], "max_spread_upper"] == 0).all()
    by_group = summary.loc["group"]
    assert (
        0 < by_group["mean_spread_lower"] < by_group["mean_spread"] < by_group["mean_spread_upper"]
    )


def test_only_the_focal_group_moves_under_its_own_prior(post):
    actual = post.prior_sensitivity(priors=["fixed", "group", "pooled"])
    moves = actual.summary().loc["theta", "group"]
    assert moves.loc["female", "max_abs_move"] < 1e-4
    assert moves.loc["male", "mean_move"] < -0.02
    assert len(actual.plot().axes) == 2


def test_shrinkage_pulls_scores_in_and_reliability_is_that_of_the_fit(bfi, laplace):
    model = lv.grm(AGREE)
    actual = laplace(model, bfi, draws=20).shrinkage()
    outer = actual.people.query("abs(score) > 1.3")
    assert (outer["shrinkage"] * outer["score"] < 0).all()
    expected = model.fit(bfi).reliability()["theta"]
    assert actual.summary()["reliability"].item() == pytest.approx(expected, abs=0.005)
    assert actual.people["reliability"].mean() == pytest.approx(expected, abs=0.01)
    assert len(actual.plot().axes) == 2


def simulated(n, seed, overlap=0.0):
    rng = np.random.default_rng(seed)
    response = 1.3 * rng.normal(size=(n, 1)) * np.r_[-1, np.ones(9)] + rng.normal(size=(n, 10))
    response[:, 1:3] += overlap * rng.normal(size=(n, 1))
    return pd.DataFrame(np.digitize(response, [-1.2, 0, 1.2]), columns=list("abcdefghij"))


def test_person_fit_flags_answers_that_jump_between_extremes_and_few_others(laplace):
    data = simulated(600, 1).astype(float)
    data[:30] = np.random.default_rng(2).permuted(np.tile([0, 3], (30, 5)), axis=1)
    data.loc[599] = np.nan
    actual = laplace(lv.grm(list(data), link="probit"), data).person_fit(draws=20, seed=1)
    p = actual.people["pvalue"]
    assert (p[:30] < 0.05).all()
    assert (p[30:] < 0.05).mean() < 0.05
    assert np.isnan(p[599]) and actual.summary()["n"].item() == 599
    assert len(actual.plot().axes) == 1


def test_predictive_checks_find_the_one_dependent_pair(laplace):
    data = simulated(1500, 3, overlap=1.0)
    checks = laplace(lv.grm(list(data), link="probit"), data).predictive_checks(draws=100, seed=1)
    excess = checks.pairs["observed"] - checks.pairs["upper"]
    assert excess.idxmax() == ("all", "b", "c") and excess.max() > 0.05
    assert checks.summary().loc["categories", "share_outside"] < 0.1
    assert checks.categories.loc[("all", "b", 2), "observed"] == (data["b"] == 2).mean()
    totals = (data["a"] + (3 - data.drop(columns="a")).sum(axis=1)).value_counts(normalize=True)
    assert checks.sums.loc[("all", 15.0), "observed"] == pytest.approx(totals[15])
    assert len(checks.plot().axes) == 3


def test_numeric_items_have_checks_and_person_fit_too(bfi, laplace):
    post = laplace(lv.Model("f =~ A2 + A3 + A5; g =~ N1 + N2 + N3"), bfi[:300], draws=10)
    checks = post.predictive_checks(seed=1)
    assert checks.categories.empty and len(checks.pairs) == 15
    assert checks.sums["expected"].sum() == pytest.approx(1)
    assert len(checks.plot().axes) == 2
    assert post.person_fit(seed=1).people["pvalue"].mean() == pytest.approx(0.5, abs=0.07)


def test_stability_at_the_posterior_mean_is_that_of_the_fit_at_the_same_point(bfi, laplace):
    model, covariates = lv.grm(AGREE), ["age", "gender"]
    actual = laplace(model, bfi[:600], draws=4).stability(covariates, parameters="items")
    expected = model.fit(bfi[:600]).stability(covariates, parameters="items")
    np.testing.assert_allclose(actual["statistic"], expected["statistic"], rtol=1e-4)


def test_a_posterior_mode_steadies_a_small_sample_and_its_contributions_are_centred():
    data = lv.datasets.lsat7().sample(1000, random_state=0)
    model, priors = lv.twopl(list(data)), {"loadings": (1, 1)}
    truth = model.fit(data).theta[:5]
    errors = []
    for start in range(0, 1000, 100):
        rows = data[start : start + 100]
        mode = model.fit(rows, priors=priors)
        assert mode.converged and mode.admissible
        assert np.abs(mode.contributions().sum()).max() < 1e-8
        plain = model.prepare(rows).solve().point.theta
        errors.append([np.abs(theta[:5] - truth).mean() for theta in (mode.theta, plain)])
    steadied, unsteadied = np.mean(errors, axis=0)
    assert steadied < 0.7 * unsteadied


def test_any_index_labels_the_results(post, bfi):
    rows = bfi[:6].set_index(["gender", "age"], drop=False).iloc[[0, 1, 2, 2, 4, 5]]
    people = rows.index.to_flat_index().tolist()
    assert post.scores(rows).indexes["person"].tolist() == people
    assert post.plausible_values(2, rows).indexes["person"].tolist() == people
    assert post.shrinkage(rows).people.index.get_level_values("person").tolist() == people
    assert post.person_fit(rows, draws=2).people.index.equals(rows.index)
