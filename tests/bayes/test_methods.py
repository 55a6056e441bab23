"""Where expectation propagation errs, a posterior is corrected, or gets another integral."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import lvmodels as lv
from lvmodels.bayes import free
from lvmodels.bayes.methods import choose_method, rough_estimates
from lvmodels.estimation import propagation_error
from simulations import factor_designs as designs

pytestmark = pytest.mark.usefixtures("uncompiled")

FLOORS = designs.correlated(3, 4, designs.FLOOR, correlation=0.7, steepness=1.3)


def test_the_correction_brings_the_mode_near_that_of_the_exact_integral(monkeypatch):
    data = FLOORS.draw(2000, seed=1)
    exact = FLOORS.model.fit(data)

    def distance():
        """A Newton step from the exact estimates, in standard errors."""
        with pm.Model() as pymc_model:
            theta = pm.Flat("theta", shape=len(exact.theta))
            parameters = {name: theta[at] for name, at in free.places(exact.problem.layout).items()}
            FLOORS.model.to_pymc(data, parameters=parameters)
        (value,) = pymc_model.value_vars
        gradient = pytensor.function([value], pt.grad(pymc_model.logp(), value))(exact.theta)
        return np.abs(exact.covariance @ gradient / np.sqrt(np.diag(exact.covariance))).max()

    corrected = distance()
    monkeypatch.setattr(propagation_error, "is_noticeable", lambda *_: False)
    assert corrected < min(0.1, distance() / 3)


def test_factors_that_cannot_be_integrated_out_are_sampled_or_refused():
    mild = designs.bifactor(3, 5, cuts=(3.0, 4.0, 5.0)).truth
    steep = {key: 2.5 * value for key, value in mild.items() if key[:2] == ("g", "=~")}
    population = designs.Population(mild | steep)
    data = population.draw(1000, seed=1)
    with pytest.warns(lv.FitWarning, match="so they are sampled"):
        assert "trait" in population.model.to_pymc(data).named_vars
    with pytest.raises(lv.ModelError, match="Pass integrate=False"):
        population.model.to_pymc(data, integrate=True)


def test_up_to_three_such_factors_can_take_the_grid(monkeypatch):
    problem = FLOORS.model.prepare(FLOORS.draw(2000, seed=1))
    start = rough_estimates(problem)
    monkeypatch.setattr(propagation_error, "_MOST_ERROR", 0.0)
    assert choose_method(problem, start, True, None, is_personal=False)[0] == "grid"
