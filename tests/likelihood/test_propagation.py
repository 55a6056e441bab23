"""Expectation propagation against an independent integral, and against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lvmodels as lv
from lvmodels.likelihood.propagation import Propagation
from simulations.reference_integral import LOGIT, PROBIT, Graded

SCALES = lv.datasets.BFI_SCALES
THREE = "a =~ A2 + A3 + A5; e =~ E3 + E4 + E5; n =~ N1 + N2 + N3"
BIFACTOR = """
    g =~ A2 + A3 + A4 + A5 + E3 + E4 + E5 + E2; a =~ A2 + A3 + A4 + A5; e =~ E3 + E4 + E5 + E2
    g ~~ 0*a + 0*e; a ~~ 0*e
"""
NOT_NUMERIC = ["A2", "A3", "E3", "E4", "N1", "N2"]
#: A model, and the options of its fit.
MODELS = {
    "cross-loadings": (lv.Model(f"{THREE}; a =~ E4; n =~ A5", ordered=True, link="logit"), {}),
    "bifactor": (lv.Model(BIFACTOR, ordered=True, std_lv=True), {}),
    "second order": (
        lv.Model(f"{THREE} + N4; g =~ a + e + n; a ~~ v*a; e ~~ v*e", ordered=True),
        {},
    ),
    "residual covariances": (lv.Model(f"{THREE} + N4; N1 ~~ N2; A5 ~~ E4", ordered=True), {}),
    "mixed, with an outlier": (lv.Model(f"{THREE}; n =~ outlying", ordered=NOT_NUMERIC), {}),
    "an exact single indicator": (lv.Model(f"{THREE}; x =~ C1", ordered=NOT_NUMERIC), {}),
    "groups": (lv.Model(THREE, ordered=True, group="gender"), {}),
    "weights": (lv.Model(THREE, ordered=True), {"weights": "weight"}),
}


@pytest.mark.parametrize(("link", "reference"), [("probit", PROBIT), ("logit", LOGIT)])
def test_five_factor_likelihoods_are_those_of_an_independent_integral(link, reference):
    syntax = "\n".join(f"{factor} =~ {' + '.join(items)}" for factor, items in SCALES.items())
    fit = lv.Model(syntax, ordered=True, link=link).fit(data := lv.datasets.bfi())
    answers, ours = data[list(fit.model.items)] - 1, fit.loglik()
    # The hardest people are those with gaps, and those whose answers are least likely or lopsided.
    lopsided = (answers - 2.5).abs().sum(axis=1).nlargest(15).index
    rows = [*answers.count(axis=1).nsmallest(10).index, *ours.nsmallest(15).index, *lopsided]
    exact = Graded.of(fit.parameters, list(answers), reference)
    expected = exact.loglik(answers.loc[rows], 8192, np.random.default_rng(1))
    assert_allclose(ours[rows], expected, atol=0.01, rtol=0)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.filterwarnings("error::lvmodels.errors.FitWarning")
def test_the_gradient_and_the_information_are_the_objectives_derivatives(name):
    (model, options), rng = MODELS[name], np.random.default_rng(1)
    data = lv.datasets.bfi()[:500].assign(weight=rng.uniform(0.3, 2, 500))
    data["outlying"] = data["N4"] + rng.normal(size=500) + 14 * (np.arange(500) == 0)
    fit = model.fit(data, **options)
    layout = fit.problem.layout
    estimator = type(fit.solution.estimator)(layout, fit.problem.sample)
    assert isinstance(estimator.integrator, Propagation)

    best = estimator.at(layout, fit.theta)
    information = best.information()
    scale = 1 / np.sqrt(information.diagonal())
    for direction in rng.normal(size=(2, layout.n_free)) * scale:
        up, down = (estimator.at(layout, fit.theta + s * direction) for s in (0.01, -0.01))
        curving = (down.gradient - up.gradient) / 0.02
        assert_allclose(information @ direction * scale, curving * scale, atol=0.02)
        # At the maximum every slope is 0, so the gradient is tested away from it.
        near, here, far = (
            estimator.at(layout, fit.theta + s * direction) for s in (0.29, 0.3, 0.31)
        )
        assert here.gradient @ direction == pytest.approx((far.value - near.value) / 0.02, rel=2e-3)
