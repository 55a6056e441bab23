import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lvmodels as lv
from lvmodels.graphs.structure import implied_moments
from lvmodels.inference.pooling import pool_regression, rubin
from lvmodels.scoring.plausible import as_plausible_values, draw_latent
from lvmodels.scoring.residuals import locally_independent

ITEMS = [f"y{j}" for j in range(6)]


@pytest.fixture(scope="module")
def study():
    rng, n = np.random.default_rng(1), 3000
    data = pd.DataFrame({"x": rng.normal(size=n), "site": rng.choice(["a", "b"], n)})
    data["trait"] = 0.5 * data["x"] + 0.7 * (data["site"] == "b") + rng.normal(0, 0.75**0.5, n)
    for item, location in zip(ITEMS, np.linspace(-1, 1.5, 6), strict=True):
        data[item] = (1.5 * (data["trait"] - location) + rng.logistic(size=n) > 0).astype(int)
    return data


@pytest.fixture(scope="module")
def post(study, laplace):
    return laplace(lv.twopl(ITEMS, group="site"), study)


@pytest.mark.parametrize("ordered", [True, False, ["A2", "N1"]])
def test_draws_have_the_posterior_mean_and_sd(bfi, ordered):
    fit = lv.Model("f =~ A2 + A3 + A5; g =~ N1 + N2 + N3", ordered=ordered).fit(bfi[:400])
    row = pd.DataFrame([[6, 6, 6, 1, np.nan, 2]], columns=list(fit.model.items))
    calibration, expected = fit.calibration, fit.scores(row).iloc[0]
    values = np.repeat(calibration.codebook.values(row), 5000, axis=0)
    group = calibration.groups[0], calibration.distributions[0]
    draws = draw_latent(calibration.codebook.items, *group, values, np.random.default_rng(1))
    errors = expected[["f_se", "g_se"]].to_numpy()
    assert np.abs((draws.mean(axis=0) - expected[["f", "g"]]) / errors).max() < 0.05
    np.testing.assert_allclose(draws.std(axis=0), errors, rtol=0.04)


@pytest.mark.parametrize("answers", [[1] * 6, [0, 1, 1, 0, np.nan, 0]])
def test_draws_of_one_factor_follow_its_exact_posterior(answers):
    table = pd.DataFrame({"a": np.linspace(1, 4, 6), "b": np.linspace(-1, 1.5, 6)}, ITEMS)
    calibration = lv.from_item_parameters(table)
    group = calibration.groups[0], calibration.distributions[0]
    values = np.tile(np.array(answers, float), (100_000, 1))
    draws = draw_latent(calibration.codebook.items, *group, values, np.random.default_rng(1))
    x = np.linspace(-8, 8, 16_001)
    logits = table["a"].to_numpy() * (x[:, None] - table["b"].to_numpy()) * (2 * values[0] - 1)
    density = np.nanprod(stats.logistic.cdf(logits), axis=1) * stats.norm.pdf(x)
    below = density.cumsum() / density.sum()
    assert stats.kstest(draws[:, 0], lambda at: np.interp(at, x, below)).pvalue > 0.001


def test_residual_covariances_become_factors_that_imply_the_same_moments(bfi):
    model = lv.Model("f =~ A2 + A3 + A4 + A5 + A1; A2 ~~ A1; A3 ~~ A1", ordered=True)
    calibration = model.fit(bfi).calibration
    m = calibration.groups[0]
    wide, prior = locally_independent(calibration.codebook.items, m, calibration.distributions[0])
    assert np.count_nonzero(wide.residual_cov) == 5 and np.linalg.eigvalsh(prior.cov)[0] > 0
    for actual, expected in zip(implied_moments(wide), implied_moments(m), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_conditioned_values_recover_effects_that_others_attenuate(post, study):
    truth = np.linalg.lstsq(
        np.column_stack([np.ones(3000), study["x"], study["site"] == "b"]), study["trait"]
    )[0]
    conditioned = post.plausible_values(5, condition_on="x", seed=1)
    pooled = pool_regression(conditioned, study, ["x", "site"])
    assert list(pooled.index) == ["intercept", "x", "site[b]"]
    assert (np.abs(pooled["est"] - truth) < 2.5 * pooled["se"]).all()
    plain = post.plausible_values(5, seed=1).assign_attrs(conditioned_on=["x"])
    assert pool_regression(plain, study, "x").loc["x", "est"] < truth[1] - 0.1


def test_by_default_values_have_each_groups_own_distribution(post, study):
    values = post.plausible_values(10, seed=1)
    assert values.dims == ("draw", "person", "factor")
    assert values.attrs["conditioned_on"] == ["site"]
    focal, theirs = values[:, study["site"].eq("b").to_numpy()], post.calibration.distributions[1]
    assert float(focal.mean()) == pytest.approx(theirs.mean.item(), abs=0.05)
    assert float(focal.var()) == pytest.approx(theirs.cov.item(), rel=0.1)
    assert values.equals(post.plausible_values(10, seed=1))


def test_predictors_that_were_not_conditioned_on_are_refused(post, study):
    with pytest.raises(lv.ModelError, match=r"not conditioned on \['x'\]"):
        pool_regression(post.plausible_values(2, seed=1), study, ["site", "x"])
    with pytest.raises(lv.ModelError, match=r"not conditioned on \['site'\]"):
        pool_regression(post.plausible_values(2, prior="fixed", seed=1), study, "site")
    with pytest.raises(lv.ModelError, match="leave prior out"):
        post.plausible_values(2, prior="fixed", condition_on="x")
    with pytest.raises(lv.DataError, match="too few"):
        post.plausible_values(2, study[:8], condition_on="x")


def test_a_missing_covariate_drops_nobody_and_a_blank_row_gets_nothing(post, study):
    data = study[:200].astype(dict.fromkeys(ITEMS, float))
    data.loc[:19, "x"], data.loc[199, ITEMS] = np.nan, np.nan
    values = post.plausible_values(2, data, condition_on="x", seed=1)
    assert values.isnull().any(["draw", "factor"]).to_numpy().nonzero()[0].tolist() == [199]
    shuffled = pool_regression(values, data.sample(frac=1, random_state=1), "x")
    pd.testing.assert_frame_equal(shuffled, pool_regression(values, data, "x"))
    with pytest.raises(lv.DataError, match="index"):
        pool_regression(values, study, "x")


def test_rubins_rules_on_a_worked_example():
    actual = rubin(np.array([1.0, 2.0, 3.0]), np.array([0.5, 1.0, 1.5])).iloc[0]
    total, df = 1 + (1 + 1 / 3) * 1, 2 * (1 + 1 / (4 / 3)) ** 2
    assert actual[["est", "se", "df"]].tolist() == pytest.approx([2, total**0.5, df])
    assert actual[["lower", "upper"]].tolist() == pytest.approx(
        stats.t(df, 2, total**0.5).interval(0.95)
    )
    with pytest.raises(lv.ModelError, match="at least two"):
        rubin(np.ones(1), np.ones(1))


def test_pooling_identical_values_is_welchs_comparison(study):
    same = np.tile(study["trait"].to_numpy()[:, None], (2, 1, 1))
    values = as_plausible_values(same, study.index, ["f"], ["site"])
    actual = pool_regression(values, study, "site").loc["site[b]"]
    welch = stats.ttest_ind(*(g["trait"] for _, g in study.groupby("site")), equal_var=False)
    assert actual["est"] / actual["se"] == pytest.approx(-welch.statistic)


def test_scoring_and_pooling_do_not_import_pymc():
    modules = "sys, lvmodels.bayes.posterior, lvmodels.inference.pooling"
    code = f"import {modules}; sys.exit('pymc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
