"""The follow-up analyses recover what was planted."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from forest.analysis.independence import Features, dhsic
from forest.rules import Condition, narrowed


def test_importance_and_drivers_tell_bias_from_real_differences(grown):
    assert grown.importance.loc[["group", "age"], "importance"].sum() > 0.95
    drivers = grown.drivers
    assert drivers.at["group", "y1"] > 0.9 and drivers.at["group", "mean of eta"] > 0.9
    assert drivers.at["age", "mean of eta"] > 0.9 and drivers.at["age", "y1"] < 0.2


def test_partial_dependence_shows_the_bias_and_the_step(grown):
    by_group = grown.partial_dependence("group").diff().iloc[1]
    assert by_group["y1|t2"] == pytest.approx(-0.8, abs=0.15) and abs(by_group["y2|t2"]) < 0.15
    mean = grown.partial_dependence("age")["eta~1"]
    assert mean[mean.index > 53].mean() - mean[mean.index < 48].mean() == pytest.approx(
        0.6, abs=0.1
    )


def test_coverage_rises_to_the_relevant_share(grown):
    coverage = grown.coverage()
    assert coverage.is_monotonic_increasing and len(coverage) == 50
    assert coverage.iloc[-1] == (grown.scores()["basis"] == "relevant").mean()


def test_regressions_match_scipy_and_show_the_bias_in_the_single_model(grown, biased):
    table = grown.regressions().loc["eta"]
    line = stats.linregress(biased.data["age"], grown.scores()["eta"])
    assert table.loc[("age", "slope"), ["forest", "forest_se"]].tolist() == pytest.approx(
        [line.slope, line.stderr], rel=0.05
    )
    assert table.at[("group", "1 vs 0"), "single"] > table.at[("group", "1 vs 0"), "forest"]


def test_scores_are_independent_of_covariates_within_subgroups(grown):
    pvalues = grown.independence_tests(top=4)
    assert pvalues["group"].isna().all() and pvalues.drop(columns="group").min(axis=None) > 0.001


def test_dhsic_is_the_statistic_of_the_full_kernel_matrices():
    rng, n = np.random.default_rng(0), 300
    x = rng.normal(size=n)
    y = x**2 + rng.normal(size=n)

    def kernel(v):
        squares = (v[:, None] - v) ** 2
        return np.exp(-squares / np.median(squares[np.tril_indices(n, -1)]))

    a, b = kernel(x), kernel(y)
    expected = (a * b).mean() + a.mean() * b.mean() - 2 * (a.mean(axis=0) * b.mean(axis=0)).mean()
    statistic, pvalue = dhsic(Features.of(x, False), Features.of(y, False))
    assert statistic == pytest.approx(expected, rel=0.01) and pvalue < 1e-6


@pytest.mark.parametrize("nominal", [False, True])
def test_dhsic_holds_its_level(nominal):
    rng = np.random.default_rng(1)
    score, covariate = (
        Features.of(rng.normal(size=250), False),
        Features.of(rng.integers(0, 5, 250) * 1.0, nominal),
    )
    shuffled = (Features(score.table, rng.permutation(score.rows)) for _ in range(2000))
    pvalues = np.array([dhsic(features, covariate)[1] for features in shuffled])
    assert 0.03 < (pvalues < 0.05).mean() < 0.07


def test_plausible_values_spread_as_the_trait_does(grown):
    draws = grown.plausible_values(4, seed=1)
    assert {"group", "age"} <= set(draws.attrs["conditioned_on"])
    assert draws.var().item() == pytest.approx(
        grown.root.calibration.distributions[0].cov[0, 0], rel=0.05
    )


def test_plots_draw_what_the_tables_hold(grown):
    n_leaves = sum(0 in leaf.trees for leaf in grown.trees.leaves)
    assert len(grown.plot_tree(0).axes[0].texts) == 2 * n_leaves - 1
    assert len(grown.plot_importance().axes[0].patches) == 4
    assert grown.plot_coverage().axes[0].lines[0].get_ydata()[-1] == 100 * grown.coverage().iloc[-1]
    assert len(grown.plot_partial_dependence("age").axes[0].lines) == 6


sides = st.one_of(
    st.builds(
        lambda c, **more: Condition(c, **more),
        st.integers(0, 1),
        missing=st.booleans(),
        **{end: st.integers(0, 9)},
    )
    for end in ("low", "high")
)


@settings(derandomize=True, deadline=None)
@given(st.lists(sides, min_size=1, max_size=6))
def test_a_simplified_rule_admits_the_same_people_as_its_path(path):
    numbers = np.array(np.meshgrid(*[[*range(11), np.nan]] * 2)).reshape(2, -1)
    rule = ()
    for condition in path:
        rule = narrowed(rule, condition)
    by_path, by_rule = (
        np.all([c.holds(numbers[c.covariate]) for c in own], axis=0) for own in (path, rule)
    )
    assert len(rule) <= 2 and (by_path == by_rule).all()
