"""Bias, RMSE, coverage and rejection rates, against normal theory and by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import lvmodels as lv
from simulations import Results, Study, cross


def results_of(**outcomes):
    table = pd.DataFrame({"condition": 1, "method": "m", "status": "ok", **outcomes})
    return Results(table.assign(message="", seconds=0.0), [])


def test_measures_and_their_errors_are_those_of_normal_theory():
    n = 20_000
    estimate = np.random.default_rng(1).normal(2.5, 1, n)
    results = results_of(replication=range(n), est=estimate, se=1, pvalue=2 * norm.sf(estimate))
    table = results.performance(2).set_index("measure")
    z = norm.ppf(0.975)
    covered, power = norm.cdf(z - 0.5) - norm.cdf(-z - 0.5), norm.sf(z - 2.5)
    values = [0.5, 1.25**0.5, 1, 1, covered, power]
    variances = [1, 3 / (4 * 1.25), 0.5, 0, covered * (1 - covered), power * (1 - power)]
    assert list(table.index) == [
        "bias",
        "rmse",
        "empirical_se",
        "model_se",
        "coverage",
        "rejection",
    ]
    assert table["mcse"].to_numpy() == pytest.approx(np.sqrt(np.array(variances) / n), rel=0.05)
    assert ((table["value"] - values).abs() <= 4 * table["mcse"]).all()
    assert table.loc["empirical_se", "value"] == pytest.approx(estimate.std(ddof=1))


def test_parameters_are_kept_apart_and_a_missing_interval_is_no_miss():
    results = results_of(
        replication=[1, 1, 2, 2, 3],
        status=["ok", "ok", "unconverged", "unconverged", "failed"],
        parameter=["a", "b", "a", "b", None],
        estimate=[1, 10, 3, 14, None],
        lower=[0, 9, 2.5, None, None],
        upper=[2, 11, 4, None, None],
    )
    truth = {"a": 1, "b": 10}
    table = results.performance(truth, by="parameter").set_index(["measure", "parameter"])
    assert table.loc["bias", "value"].to_dict() == {"a": 1, "b": 2}
    assert table.loc["coverage", "value"].to_dict() == {"a": 0.5, "b": 1}
    assert table.loc["coverage", "replications"].tolist() == [2, 1]
    assert set(table["failed"]) == {1}
    sound = results.performance(truth, by="parameter", only_ok=True)
    assert sound.query("measure == 'bias'")["value"].tolist() == [0, 0]
    with pytest.raises(lv.ModelError, match="no value for 'b'"):
        results.performance({"a": 1}, by="parameter")
    with pytest.raises(lv.ModelError, match="Did you mean 'estimate'"):
        results.performance(1, estimate="estimat")


def test_pooled_rows_of_one_replication_do_not_count_as_independent():
    once = results_of(replication=[1, 2, 3], estimate=[1, 2, 6], se=1, truth=2)
    twice = Results(pd.concat([once.table] * 2, ignore_index=True), [])
    pd.testing.assert_frame_equal(once.performance(), twice.performance())


def test_a_factor_can_be_the_truth_and_a_method_that_always_fails_is_shown():
    methods = {"shifted": lambda x: {"estimate": x + 1}, "never": lambda x: 1 / 0}
    table = Study(lambda rng, mu: mu, methods, cross(mu=[0, 5])).run(2).performance("mu")
    assert table.query("measure == 'bias'")["value"].tolist() == [1, 1]
    assert table.query("method == 'never'")["failed"].tolist() == [2, 2]
