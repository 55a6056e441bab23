"""Where expectation propagation errs, estimates are corrected or refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lvmodels as lv
from lvmodels.estimation import propagation_error
from lvmodels.estimation.marginal import MarginalPoint
from lvmodels.likelihood import choice
from lvmodels.likelihood.propagation import Propagation
from lvmodels.likelihood.quadrature import Quadrature
from simulations import factor_designs as designs


def test_the_correction_brings_a_scale_with_floors_near_the_exact_grid(monkeypatch):
    population = designs.correlated(3, 4, designs.FLOOR, correlation=0.7, steepness=1.3)
    data = population.draw(2000, seed=1)
    exact = population.model.fit(data)
    monkeypatch.setattr(choice, "MOST_ON_GRID", 2)
    corrected = population.model.fit(data)
    monkeypatch.setattr(propagation_error, "is_noticeable", lambda *_: False)
    plain = population.model.fit(data)

    def distance(fit):
        return np.abs((fit.theta - exact.theta) / np.sqrt(np.diag(exact.covariance))).max()

    assert isinstance(exact.solution.estimator.integrator, Quadrature)
    assert isinstance(corrected.solution.estimator.integrator, Propagation)
    assert_allclose(np.diag(corrected.covariance), np.diag(exact.covariance), rtol=0.1)
    assert distance(corrected) < min(0.1, distance(plain) / 3)


def test_a_search_that_propagation_leads_astray_is_repeated_on_the_grid(monkeypatch):
    population = designs.correlated(3, 3)
    data = population.draw(400, seed=1)
    expected = population.model.fit(data)
    is_astray = property(lambda point: isinstance(point.parts[0].integrator, Propagation))
    monkeypatch.setattr(MarginalPoint, "runaway", is_astray)
    fit = population.model.fit(data)
    assert fit.converged and isinstance(fit.solution.estimator.integrator, Quadrature)
    assert_allclose(fit.theta, expected.theta, atol=0.01)


def test_a_model_that_cannot_be_integrated_is_refused_with_the_alternative():
    mild = designs.bifactor(3, 5, cuts=(3.0, 4.0, 5.0)).truth
    steep = {key: 2.5 * value for key, value in mild.items() if key[:2] == ("g", "=~")}
    population = designs.Population(mild | steep)
    with pytest.raises(lv.FitError, match=r"cannot integrate.*estimator='wlsmv'"):
        population.model.fit(population.draw(1000, seed=1))
