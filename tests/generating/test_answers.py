"""Answers drawn from a fit, or from the values in the syntax."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lvmodels as lv
from two_groups import agreeableness


def test_simulated_answers_have_the_moments_that_the_syntax_states():
    model = lv.Model("f =~ a + 0.5*b + c; a ~~ 0.3*b; b ~ 2*1; c | 0.4*t1", ordered=["c"])
    data = model.simulate(100_000, seed=1)
    assert_allclose(data[["a", "b"]].cov(), [[2, 0.8], [0.8, 1.25]], atol=0.03)
    assert_allclose(data.mean(), [0, 2, stats.norm.sf(0.4 / np.sqrt(2))], atol=0.015)


def test_a_fit_simulates_data_like_its_own_and_the_same_for_a_seed():
    fit, real = agreeableness(), lv.datasets.bfi()
    data, items = fit.simulate(28_000, seed=1), list(fit.model.items)
    assert data.equals(fit.simulate(28_000, seed=1))
    assert data["gender"].value_counts().to_dict() == {"female": 18_810, "male": 9190}
    assert_allclose(data[items].mean(), real[items].mean(), atol=0.05)


@pytest.mark.parametrize(
    ("syntax", "n", "message"),
    [
        ("f =~ a + b; a | 1*t1 + 0*t2", 5, "thresholds of 'a' must increase"),
        ("f =~ a + b; f ~~ -1*f", 5, "variance is negative"),
        ("f =~ a + b", 2.5, "whole numbers"),
        ("f =~ a + b", {"x": 5}, "one number"),
    ],
)
def test_an_impossible_population_is_refused(syntax, n, message):
    with pytest.raises(lv.ModelError, match=message):
        lv.Model(syntax, ordered=True).simulate(n)
