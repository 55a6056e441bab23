"""Stability tests: their statistics, and p-values against known laws."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import lvmodels as lv
from lvmodels.linalg import column_basis
from lvmodels.stability import pvalues, scan
from simulations import designs


def times(shares):
    shares = np.asarray(shares)
    return np.log(shares / (1 - shares))


def simulated_maxima(shares, df, draws, rng):
    steps = rng.normal(size=(draws, len(shares) + 1, df))
    walk = (steps * np.sqrt(np.diff([0, *shares, 1]))[:, None]).cumsum(axis=1)
    bridge = walk[:, :-1] - shares[:, None] * walk[:, -1:]
    return ((bridge**2).sum(axis=2) / (shares * (1 - shares))).max(axis=1)


@pytest.fixture(scope="module")
def survey():
    return designs.group_gap(np.random.default_rng(0), biased=(0,), n=1500)


@settings(derandomize=True, deadline=None)
@given(st.floats(0.01, 1000), st.floats(0.5, 3000))
def test_the_chi_square_tail_is_scipys(x, df):
    assert pvalues.log_chi2_tail(x, df) == pytest.approx(
        stats.chi2.logsf(x, df), rel=1e-8, abs=1e-10
    )


def test_log_pvalues_still_rank_statistics_whose_pvalues_underflow():
    log_p = [pvalues.log_maximum_tail(x, 35.0, times([0.2, 0.5, 0.8])) for x in (3000.0, 3001.0)]
    assert -np.inf < log_p[1] < log_p[0] < -1000


@pytest.mark.parametrize(
    ("df", "shares"),
    [(1, [0.2, 0.4, 0.6, 0.8]), (60, [0.05, 0.5, 0.55]), (5, np.linspace(0.1, 0.9, 60))],
)
def test_pvalues_of_the_maximum_match_a_simulated_bridge(df, shares):
    shares = np.asarray(shares)
    maxima = simulated_maxima(shares, df, 40_000, np.random.default_rng(df))
    for level in (0.5, 0.05):
        x, error = np.quantile(maxima, 1 - level), np.sqrt(level * (1 - level) / len(maxima))
        precise = np.exp(pvalues.precise_log_maximum_tail(x, float(df), times(shares)))
        assert precise == pytest.approx(level, abs=4 * error)
    quick = np.exp(pvalues.log_maximum_tail(x, float(df), times(shares)))
    assert quick == pytest.approx(precise, rel=0.1)


def test_permutation_moments_match_shuffling_skewed_contributions():
    rng, n, k, left = np.random.default_rng(1), 80, 6, 8
    raw = rng.exponential(size=(n, k)) ** 2
    z = column_basis(raw - raw.mean(axis=0))
    shuffled = z[rng.random((60_000, n)).argsort(axis=1)[:, :left]].sum(axis=1)
    statistics = (shuffled**2).sum(axis=1) * n * n / (left * (n - left))
    contrast = np.r_[np.full(left, 1 / left), np.full(n - left, -1 / (n - left))]
    leverages = (z**2).sum(axis=1), contrast**2 / (contrast @ contrast)
    excess = [
        pvalues.leverage_excess(n * 1.0, r, h @ h)
        for r, h in zip((6.0, 1.0), leverages, strict=True)
    ]
    moments = pvalues.permutation_moments(n * 1.0, 6.0, 1.0, excess[0] * excess[1])
    assert moments == pytest.approx((statistics.mean(), statistics.var()), rel=0.03)


def test_ties_are_never_cut_through(survey):
    # Sorted by an item, rows within a tie would look unstable to a test that cut between them.
    ordered = survey.data.assign(tied=np.arange(1500) % 12).sort_values("y2")
    shuffled = ordered.sample(frac=1, random_state=0)
    first, second = (survey.model.fit(d).stability(["tied"]) for d in (ordered, shuffled))
    pd.testing.assert_frame_equal(first, second, rtol=1e-3)
    assert first.at["tied", "pvalue"] > 0.01


def test_a_number_that_nearly_everyone_shares_still_has_a_cut():
    assert scan.possible_cuts(np.array([950.0, 20, 30]), 0.1, 1.0) == (0, 1)
    assert scan.possible_cuts(np.array([950.0, 20, 30]), 0.1, 200.0) == (0, 0)


def test_the_dtype_picks_the_test_and_bonferroni_counts_the_tested(survey):
    data = survey.data.assign(
        few=survey.data["age"] // 20,
        rank=pd.Categorical(survey.data["age"] // 5, ordered=True),
        date=pd.Timestamp("2020-01-01") + pd.to_timedelta(survey.data["age"], "D"),
        flag=survey.data["noise1"] > 0,
        constant=1,
    )
    table = survey.model.fit(data).stability(["age", "few", "rank", "date", "flag", "constant"])
    assert table["test"].tolist() == ["supLM", "maxLM", "maxLM", "supLM", "LM", "untested"]
    assert table.at["date", "statistic"] == pytest.approx(table.at["age", "statistic"])
    np.testing.assert_allclose(table["pvalue_adjusted"], (5 * table["pvalue"]).clip(upper=1))


def test_people_without_the_covariate_do_not_hide_or_fake_a_change(survey):
    gaps = survey.data["y2"] == 1  # missing for the low scorers only
    data = survey.data.assign(
        age=survey.data["age"].mask(gaps), noise1=survey.data["noise1"].mask(gaps)
    )
    table = survey.model.fit(data).stability(["age", "noise1"])
    assert (table["n"] == (~gaps).sum()).all()
    assert table.at["age", "pvalue"] < 1e-6 and table.at["noise1", "pvalue"] > 0.01


@pytest.mark.parametrize("std_lv", [False, True])
def test_the_item_test_sees_bias_but_not_real_differences(survey, std_lv):
    fit = survey.model.replace(std_lv=std_lv).fit(survey.data)
    everything, items = (fit.stability(["age", "group"], p)["pvalue"] for p in ("all", "items"))
    assert everything.max() < 1e-6
    assert items["group"] < 1e-6 and items["age"] > 0.01


def test_chosen_parameters_are_tested_net_of_the_others(survey):
    fit = survey.model.fit(survey.data)
    assert fit.stability(["age"], ["y3"]).at["age", "pvalue"] > 0.01  # only the trait differs
    assert fit.stability(["group"], ["y1"]).at["group", "pvalue"] < 1e-6
    assert fit.stability(["group"], ["eta =~ y3"]).at["group", "pvalue"] > 0.01
    with pytest.raises(lv.ModelError, match="y9"):
        fit.stability(["group"], ["y9"])


def test_copies_of_people_are_no_evidence_once_clustered(survey):
    data = survey.data.iloc[np.repeat(np.arange(400), 4)].rename_axis("person").reset_index()
    naive, clustered = (
        survey.model.fit(data, cluster=cluster).stability(["noise1", "noise2"])["pvalue"]
        for cluster in (None, "person")
    )
    assert naive.max() < 1e-6 and clustered.min() > 0.01


@pytest.mark.parametrize(
    ("values", "message"),
    [(np.r_[np.inf, np.ones(1499)], "inf"), ([f"id{i}" for i in range(1500)], "1,500 levels")],
)
def test_an_unusable_covariate_is_named(survey, values, message):
    with pytest.raises(lv.DataError, match=message):
        survey.model.fit(survey.data.assign(z=values)).stability(["z"])


def test_a_short_form_is_not_taken_for_instability():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(40):
        survey = designs.group_gap(rng, n=800)
        long_form = rng.random(800) < 0.1
        asked = long_form | (rng.random(800) < 0.1)
        data = survey.data.assign(long_form=long_form)
        data[["y5", "y6"]] = data[["y5", "y6"]].where(pd.Series(asked), axis=0)
        pvalues.append(survey.model.fit(data).stability(["long_form"])["pvalue"].iloc[0])
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


def test_a_test_along_the_models_own_groups_finds_bias_and_nothing_else():
    for biased in ((), (0,)):
        survey = designs.group_gap(np.random.default_rng(2), biased, n=1500)
        pvalue = (
            survey.model.replace(group="group")
            .fit(survey.data)
            .stability(["group"])["pvalue"]
            .iloc[0]
        )
        assert pvalue < 1e-6 if biased else pvalue > 0.01


@pytest.mark.parametrize(
    "convert", [lambda d: d.dt.date, lambda d: d.dt.to_period("D"), lambda d: d - d.min()]
)
def test_dates_and_durations_of_any_type_keep_their_order(survey, convert):
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(survey.data["age"], "D")
    table = survey.model.fit(survey.data.assign(z=convert(dates))).stability(["z", "age"])
    assert table.at["z", "statistic"] == pytest.approx(table.at["age", "statistic"])


def _by_country(seed, sizes, shifts, **design):
    rng = np.random.default_rng(seed)
    country = np.repeat(np.arange(len(sizes)), sizes)
    answers = rng.normal(size=(len(country), 1)) + rng.normal(size=(len(country), 4))
    answers[:, 1] += np.asarray(shifts)[country]
    data = pd.DataFrame(answers, columns=list("abcd"))
    data = data.assign(country=pd.Categorical(country), weight=rng.uniform(0.5, 1.5, len(data)))
    return lv.Model("f =~ a + b + c + d").fit(data, **design)


@pytest.mark.parametrize("design", [{}, {"weights": "weight"}])
def test_rare_levels_do_not_drown_a_difference_between_common_ones(design):
    fit = _by_country(0, [200, 200, *[2] * 100], [0.8, *[0] * 101], **design)
    assert fit.stability(["country"]).at["country", "pvalue"] < 1e-3


def test_differences_among_small_levels_are_not_pooled_away():
    fit = _by_country(0, [100, *[15] * 40], [0, *[-0.8, 0.8] * 20])
    assert fit.stability(["country"]).at["country", "pvalue"] < 1e-3


def test_the_test_of_many_levels_holds_its_level():
    data = _by_country(0, [150, 60, 30, *[8] * 10, *[1] * 80], [0] * 93).problem.data
    rng = np.random.default_rng(1)
    shuffles = {f"c{i}": pd.Categorical(rng.permutation(data["country"])) for i in range(1000)}
    fit = lv.Model("f =~ a + b + c + d").fit(data.join(pd.DataFrame(shuffles)))
    assert 0.03 < (fit.stability(list(shuffles))["pvalue"] < 0.05).mean() < 0.07
