"""The normal likelihood and its derivatives, against a density per person and its differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import lvmodels as lv
from lvmodels.estimation import normal
from lvmodels.likelihood import gaps, normal_derivatives
from lvmodels.likelihood.normal_sample import Gaussian, NormalSample

SCALES = "a =~ A2 + b*A3 + c*A4; n =~ N1 + N2 + N3; "
MODELS = {
    "factors": SCALES + "A2 ~~ N1; b == 2*c - 0.4",
    "second order": SCALES + "e =~ E3 + E4 + E5; g =~ a + n + e",
    "paths": SCALES + "n ~ a + age + E3; E3 ~ a; N1 ~ gender",
}


@pytest.fixture(scope="module")
def survey():
    """Its gaps are common patterns, rare ones with few gaps, and rare ones with few answers."""
    data, rng = lv.datasets.bfi().head(300).copy(), np.random.default_rng(0)
    items = list(data.columns[data.columns.str.fullmatch(r"[ANE]\d")])
    chances = np.repeat([0.0, 0.15, 0.6], 100)[:, None]
    data[items] = data[items].mask(rng.random((300, len(items))) < chances)
    return data.assign(weight=rng.uniform(0.5, 2, 300))


@pytest.mark.parametrize("most_inflation", [gaps._MOST_INFLATION, 0])
def test_either_block_gives_each_persons_density(survey, monkeypatch, most_inflation):
    monkeypatch.setattr(gaps, "_MOST_INFLATION", most_inflation)
    answers = survey.filter(regex=r"[AN]\d").dropna(how="all")
    values, weights = answers.to_numpy(float), survey["weight"][answers.index].to_numpy()
    mean, cov = answers.mean().to_numpy(), np.array(answers.dropna().cov(), order="C")
    densities = [
        multivariate_normal.logpdf(row[given], mean[given], cov[np.ix_(given, given)])
        for row, given in zip(values, ~np.isnan(values), strict=True)
    ]
    fit = Gaussian(NormalSample(np.ascontiguousarray(values), weights), mean, cov)
    assert fit.value == pytest.approx(weights @ densities, rel=1e-12)


@pytest.mark.filterwarnings("ignore:The fit converged; it is inadmissible")
@pytest.mark.parametrize("name", MODELS)
def test_gradient_and_information_are_the_likelihoods_differences(survey, monkeypatch, name):
    monkeypatch.setattr(normal_derivatives, "_CELLS_AT_ONCE", 5000)
    solution = lv.Model(MODELS[name]).fit(survey, weights="weight").solution
    layout, rng = solution.point.layout, np.random.default_rng(1)
    theta = solution.point.theta * rng.uniform(0.95, 1.05, layout.n_free)
    point = solution.estimator.at(layout, theta)
    assert_allclose(point.contributions().sum(axis=0), point.gradient, atol=1e-8)
    for step in 1e-6 * rng.normal(size=(3, layout.n_free)):
        up, down = (solution.estimator.at(layout, theta + s) for s in (step, -step))
        assert up.value - down.value == pytest.approx(2 * point.gradient @ step, rel=1e-5)
        assert_allclose(down.gradient - up.gradient, 2 * point.information() @ step, 1e-5, 1e-10)


def test_a_scaling_that_cannot_be_afforded_costs_only_the_test(survey, monkeypatch):
    monkeypatch.setattr(normal, "_MOST_MOMENTS", 20)
    model = lv.Model(SCALES)
    fit = model.fit(survey, "mlr")
    assert "too much time and memory" in fit.why_untested in " ".join(fit.summary().split())
    assert np.isfinite(fit.parameters["se"]).all() and np.isfinite(fit.measures["srmr"])
    assert not model.fit(survey.dropna(), "mlr").why_untested
