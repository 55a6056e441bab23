"""Each person's contribution, and the weights and clusters that act through it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lvmodels as lv
from six_items import KINDS, ROUTES, SYNTAX, sample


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
        share = slope(everyone) - slope(np.delete(everyone, row))
        assert fit.contributions().loc[row] @ direction == pytest.approx(share, rel=1e-3, abs=1e-9)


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
