"""Scores agree with their definitions, and equal answers get equal scores."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, signal, special, stats

import lvmodels as lv
from lvmodels.generating.population import population
from lvmodels.likelihood import choice

METHODS = ["eap", "map", "ml", "wle"]
ITEMS = [f"y{j}" for j in range(8)]
TABLE = pd.DataFrame(
    {"a": [1.5, 0.9, 2.0], "b1": [-1.0, -0.5, 0.3], "b2": [0.2, 1.0, np.nan]}, list("pqr")
)
ANSWERS = {"p": [1, 2, 3], "q": [1, 2, 3], "r": [0, 1]}


@cache
def studies():
    lines = [f"theta =~ 1.3*{y}; {y} | {0.4 * j - 1:.1f}*t1" for j, y in enumerate(ITEMS)]
    lines += ["theta ~ c(0, 1, -0.5)*1; theta ~~ c(1, 0.5, 1.5)*theta"]
    model = lv.twopl(ITEMS, group="study")
    data = model.replace(syntax="\n".join(lines)).simulate(dict.fromkeys("xyz", 600), seed=1)
    return data, model.fit(data)


def spread_within_patterns(data, scores):
    return scores["theta"].groupby([data[item] for item in ITEMS]).agg(np.ptp)


@pytest.mark.parametrize("prior", ["fixed", "pooled", (0.3, 2.0)])
@pytest.mark.parametrize("method", ["eap", "map"])
def test_under_a_common_prior_equal_answers_get_equal_scores(prior, method):
    data, fit = studies()
    scores = fit.scores(None, method, prior)
    assert spread_within_patterns(data, scores).max() < 1e-12
    assert scores["theta"].corr(data[ITEMS].sum(axis=1)) > 0.98


def test_under_each_groups_prior_equal_answers_differ_most_when_extreme():
    data, fit = studies()
    spread = spread_within_patterns(data, fit.scores(prior="group"))
    assert spread.max() > 1
    assert spread.idxmax() == (0,) * 8


def test_the_consistency_analysis_shows_the_scores_that_people_get():
    data, fit = studies()
    analysis = fit.consistency()
    pattern = data[ITEMS].astype(str).agg("".join, axis=1)
    for prior in ("group", "fixed", "pooled"):
        table = analysis.scores.sel(prior=prior, factor="theta").to_series()
        shown = table[list(zip(pattern, data["study"], strict=True))]
        assert_allclose(shown, fit.scores(prior=prior)["theta"], atol=1e-6)
    summary = analysis.summary().loc["theta"]
    assert summary.loc["group", "pattern"] == "00000000"
    assert summary.loc["fixed", "max_spread"] == 0
    assert analysis.scores["n"].sum() == len(data)


def test_the_papers_four_approaches():
    data, fit = studies()
    ignoring = ["loadings", "thresholds", "means", "lv.variances"]
    mgm = fit.scores(prior="group")
    sgm = lv.twopl(ITEMS).fit(data).scores()
    mmgm = lv.twopl(ITEMS, group="study", group_equal=ignoring).fit(data).scores()
    two_step = fit.scores(prior=(0, 1))
    assert_allclose(sgm, mmgm, atol=1e-4)
    assert_allclose(two_step, fit.scores(prior="fixed"))
    gap = [scores["theta"].groupby(data["study"]).mean().diff()["y"] for scores in (mgm, two_step)]
    assert gap[0] == pytest.approx(1.0, abs=0.2)
    assert gap[1] < 0.8 * gap[0]


def test_the_default_prior_is_the_whole_samples_distribution():
    fit = studies()[1]
    means, variances = np.array([0, 1, -0.5]), np.array([1, 0.5, 1.5])
    truth = means.mean(), np.sqrt(variances.mean() + means.var())
    assert_allclose(fit.scores(), fit.scores(prior=truth), atol=0.1)
    assert not np.allclose(fit.scores(), fit.scores(prior="fixed"), atol=0.1)


def test_groups_that_nothing_links_get_scores_only_within_groups():
    fit = lv.twopl(ITEMS, group="study", group_equal=[]).fit(studies()[0])
    with pytest.raises(lv.ModelError, match="within_group=True"):
        fit.scores()
    assert fit.scores(within_group=True).notna().all(axis=None)
    assert "cannot be compared" in " ".join(fit.summary().split())


def chances(theta):
    """Items x categories, straight from the graded model's definition."""
    above = special.expit(TABLE[["a"]].to_numpy() * (theta - TABLE[["b1", "b2"]].to_numpy()))
    return -np.diff(np.c_[np.ones(3), np.nan_to_num(above), np.zeros(3)])


def slope(function, theta, h=1e-4):
    return (function(theta + h) - function(theta - h)) / (2 * h)


@pytest.mark.parametrize("pattern", [(0, 1, 1), (2, 0, 0), (1, 2, 1)])
def test_each_method_meets_its_definition(pattern):
    def loglik(theta):
        return np.log(chances(theta)[range(3), pattern]).sum()

    def warm(theta):
        p, first = chances(theta).clip(1e-300), slope(chances, theta)
        second = slope(lambda t: slope(chances, t), theta)
        return (first * second / p).sum() / (2 * (first**2 / p).sum())

    nodes = np.linspace(-8, 8, 801)
    posterior = special.softmax([loglik(t) - t**2 / 2 for t in nodes])
    expected = {
        "eap": posterior @ nodes,
        "map": optimize.brentq(lambda t: slope(loglik, t) - t, -5, 5),
        "ml": optimize.brentq(lambda t: slope(loglik, t), -5, 5),
        "wle": optimize.brentq(lambda t: slope(loglik, t) + warm(t), -5, 5),
    }
    row = pd.DataFrame({item: [ANSWERS[item][k]] for item, k in zip("pqr", pattern, strict=True)})
    calibration = lv.from_item_parameters(TABLE, ANSWERS)
    scored = {method: calibration.scores(row, method).loc[0, "theta"] for method in METHODS}
    assert scored == pytest.approx(expected, abs=1e-3)


def test_extreme_answers_have_an_infinite_ml_score_and_a_finite_wle():
    rows = pd.DataFrame({"p": [1, 3], "q": [1, 3], "r": [0, 1]})
    calibration = lv.from_item_parameters(TABLE, ANSWERS)
    assert calibration.scores(rows, "ml")["theta"].tolist() == [-np.inf, np.inf]
    assert np.isfinite(calibration.scores(rows, "wle")).all(axis=None)


def test_where_warms_equation_has_several_roots_the_score_is_the_one_uphill_from_the_mean():
    table = pd.DataFrame({"a": [3.9, 1.8], "b": [3.7, -0.3]}, ["hard", "easy"])
    rows = pd.DataFrame({"hard": [0], "easy": [1]})
    theta = np.linspace(0, 5, 5001)[:, None]
    z, a = table["a"].to_numpy() * (theta - table["b"].to_numpy()), table["a"].to_numpy()
    information = (a**2 * special.expit(z) * special.expit(-z)).sum(axis=1)
    weighted = special.log_expit(z * [-1, 1]).sum(axis=1) + 0.5 * np.log(information)
    peaks = theta[signal.argrelmax(weighted)[0], 0]
    assert len(peaks) == 2
    scored = lv.from_item_parameters(table).scores(rows, "wle")
    assert scored.loc[0, "theta"] == pytest.approx(peaks[0], abs=1e-3)


@pytest.mark.parametrize(
    ("link", "log_cdf"), [("probit", special.log_ndtr), ("logit", special.log_expit)]
)
def test_an_answer_far_in_the_tail_does_not_underflow(link, log_cdf):
    table = pd.DataFrame({"a": 4.0, "b": [-6.0, *np.linspace(-1, 1, 7)]}, ITEMS)
    row = pd.DataFrame([[0] + [1] * 7], columns=ITEMS)
    nodes = np.linspace(-8, 8, 16_001)
    signs = 2 * row.to_numpy() - 1
    loglik = log_cdf(signs * 4 * (nodes[:, None] - table["b"].to_numpy())).sum(axis=1)
    posterior = special.softmax(loglik - nodes**2 / 2)
    expected = posterior @ nodes, nodes[posterior.argmax()], nodes[loglik.argmax()]
    calibration = lv.from_item_parameters(table, link=link)
    scored = [calibration.scores(row, method).loc[0, "theta"] for method in METHODS]
    assert_allclose(scored[:3], expected, atol=0.005)
    assert np.isfinite(scored[3])


def two_factors(ordered):
    lines = ["f =~ a + 1.4*b + 0.8*c; g =~ d + -1.2*e + 0.6*c; f ~~ 0.5*g"]
    lines += [f"{item} | -1*t1 + 0.6*t2" for item in ordered]
    model = lv.Model("\n".join(lines), ordered=ordered)
    data = model.simulate(200, seed=1).astype(float)
    return population(model, 1), data.mask(np.random.default_rng(1).random(data.shape) < 0.1)


@pytest.mark.parametrize("ordered", [list("abcde"), list("abd")])
def test_expectation_propagation_agrees_with_the_grid(ordered, monkeypatch):
    calibration, data = two_factors(ordered)
    on_grid = calibration.scores(data)
    monkeypatch.setattr(choice, "MOST_ON_GRID", 0)
    propagated = calibration.scores(data)
    assert not propagated.equals(on_grid)
    assert_allclose(propagated[["f", "g"]], on_grid[["f", "g"]], atol=0.005)
    # It understates a skewed posterior's SD a little.
    assert_allclose(propagated[["f_se", "g_se"]], on_grid[["f_se", "g_se"]], rtol=0.02)


@pytest.mark.parametrize("covariance", [0.6, -0.5])
@pytest.mark.parametrize("ordered", [list("abcd"), list("acd")])
def test_eap_allows_for_a_residual_covariance_with_an_ordinal_item(ordered, covariance):
    lines = ["f =~ a + b + c + d", f"a ~~ {covariance}*b"]
    lines += [f"{item} | -1*t1 + 0*t2 + 1*t3" for item in ordered]
    model = lv.Model("\n".join(lines), ordered=ordered)
    data, cuts = model.simulate(30, seed=1).astype(float), np.array([-np.inf, -1, 0, 1, np.inf])
    # The pair's covariance is that of a shared normal part, which is summed out beside f.
    f, shared = np.meshgrid(*[np.linspace(-6, 6, 121)] * 2)
    size = abs(covariance) ** 0.5
    means = {"a": f + size * shared, "b": f + covariance / size * shared, "c": f, "d": f}
    scored = population(model, 1).scores(data)
    for row, answers in data.iterrows():
        density = stats.norm.pdf(f) * stats.norm.pdf(shared)
        for item, y in answers.items():
            response = stats.norm(means[item], (1 - size**2 * (item in "ab")) ** 0.5)
            if item in ordered:
                density *= response.cdf(cuts[int(y)]) - response.cdf(cuts[int(y) - 1])
            else:
                density *= response.pdf(y)
        mean = np.average(f, weights=density)
        assert scored.loc[row, "f"] == pytest.approx(mean, abs=0.005)
        sd = np.average((f - mean) ** 2, weights=density) ** 0.5
        assert scored.loc[row, "f_se"] == pytest.approx(sd, rel=0.03)


def test_an_impossible_residual_correlation_scores_as_a_nearly_perfect_one():
    lines = ["f =~ a + b + c + d", "a ~~ 0.99*b", *(f"{item} | 0*t1" for item in "abcd")]
    model = lv.Model("\n".join(lines), ordered=True)
    data, possible = model.simulate(30, seed=1), population(model, 1)
    m = possible.groups[0]
    beyond = m._replace(residual_cov=np.where(m.residual_cov == 0.99, 1.1, m.residual_cov))
    assert_allclose(
        replace(possible, groups=[beyond]).scores(data), possible.scores(data), atol=0.02
    )


@pytest.mark.parametrize("ordered", [list("abcde"), list("abd"), []])
@pytest.mark.parametrize("method", METHODS)
def test_a_row_scores_the_same_alone_and_a_blank_row_gets_no_score(ordered, method):
    calibration, data = two_factors(ordered)
    data.iloc[3] = np.nan
    together = calibration.scores(data, method)
    alone = pd.concat(calibration.scores(data.iloc[[row]], method) for row in range(12))
    assert_allclose(alone, together[:12], atol=1e-4)
    assert together.iloc[3].isna().all()
    assert np.isfinite(together[:12]).all(axis=1).sum() >= 3  # missing scores would agree too
    assert calibration.scores(data[:0], method).shape == (0, 4)


def test_a_blank_row_stays_in_the_scores_but_not_in_the_fit():
    data = studies()[0][ITEMS].astype(float).set_axis(range(5000, 6800))
    data.loc[5001] = np.nan
    fit = lv.twopl(ITEMS).fit(data)
    assert fit.measures["n"] == len(data) - 1
    assert_array_equal(fit.scores().index[fit.scores()["theta"].isna()], [5001])


def test_a_fits_own_item_parameters_give_its_scores_again():
    data, fit = studies()
    scores = lv.from_item_parameters(fit.irt_parameters).scores(data)
    assert_allclose(scores, fit.scores(prior="fixed"))


def test_mirts_intercepts_and_the_normal_metric_give_the_same_scores():
    rows = pd.DataFrame({"p": [1, 3], "q": [2, 3], "r": [1, 0]})
    expected = lv.from_item_parameters(TABLE, ANSWERS).scores(rows)
    intercepts = TABLE[["b1", "b2"]].mul(-TABLE["a"], axis=0).set_axis(["d1", "d2"], axis=1)
    mirt = lv.from_item_parameters(intercepts.assign(a1=TABLE["a"]), ANSWERS)
    normal = lv.from_item_parameters(TABLE.assign(a=TABLE["a"] / 1.7), ANSWERS, scaling=1.7)
    assert_allclose(mirt.scores(rows), expected)
    assert_allclose(normal.scores(rows), expected)


@pytest.mark.parametrize(
    ("table", "categories", "message"),
    [
        (TABLE, None, "'p' has 3 categories"),
        (TABLE.assign(g=0.2), ANSWERS, "'p' has 2 locations, but a three-parameter"),
        (TABLE.assign(g=[0, 0, 20]), ANSWERS, "'r' has guessing 20"),
        (TABLE.assign(u=0.9), ANSWERS, "4PL"),
        (TABLE.assign(ak0=0, ak1=1.3), ANSWERS, "nominal"),
        (TABLE.assign(family=["grm", "grm", "threepl"]), ANSWERS, "'r' .* has no guessing"),
        (TABLE.assign(b2=-2.0), ANSWERS, "'p' needs locations that increase"),
        (TABLE.assign(a=[1, "high", 1]), ANSWERS, "'q' has a = 'high'"),
        (TABLE.drop(columns="a"), ANSWERS, "needs one slope"),
        (TABLE.reset_index(drop=True), ANSWERS, "Name each item"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(table, categories, message):
    with pytest.raises(lv.DataError, match=message):
        lv.from_item_parameters(table, categories)
