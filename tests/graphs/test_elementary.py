import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from lvmodels import symbolic as pt
from lvmodels.graphs.functions import ScalarFunction

EDGES = [0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 5e-324, 1e-310, 800.0, -800.0]


def graph():
    x = pt.dscalar()
    return [x], [], [pt.exp(x), pt.log(x), pt.erfc(x), pt.sigmoid(x), pt.softplus(x)]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_vectorised_functions_equal_scipys_at_every_size_and_edge():
    rng = np.random.default_rng(1)
    sizes = [rng.uniform(-26, 26, 2000), rng.uniform(-700, 700, 500), np.logspace(-300, 300, 601)]
    x = np.concatenate([EDGES, *sizes, 1 + rng.normal(0, 1e-6, 100)])
    exp, log, erfc, sigmoid, softplus = ScalarFunction(graph)(x[None])
    assert_allclose(exp, np.exp(x), 1e-15)
    assert_allclose(log, np.log(x), 1e-15)
    assert_allclose(erfc, special.erfc(x), 1e-13, 1e-300)
    assert_allclose(sigmoid, special.expit(x), 1e-15, 1e-300)
    assert_allclose(softplus, np.logaddexp(0, x), 1e-15, 1e-15)
