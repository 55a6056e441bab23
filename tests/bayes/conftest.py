import numpy as np
import pytensor
import pytest
import xarray as xr

import lvmodels as lv
from lvmodels.bayes import free


@pytest.fixture
def uncompiled():
    """Run graphs node by node, since compiling them would take most of the time."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"), np.errstate(all="ignore"):
        yield


@pytest.fixture(scope="session")
def bfi():
    return lv.datasets.bfi()


@pytest.fixture(scope="session")
def laplace():
    """Makes a posterior from normal draws around the estimates, whose spread can be scaled."""

    def make(model, data, spread=1.0, draws=100):
        fit = model.fit(data)
        rng = np.random.default_rng(0)
        noise = rng.multivariate_normal(0 * fit.theta, fit.covariance, (2, draws // 2))
        theta = fit.theta + spread * (noise - noise.mean(axis=(0, 1)))
        variables = {
            name: (("chain", "draw", free.dimension(name)), theta[..., at])
            for name, at in free.places(fit.problem.layout).items()
        }
        idata = xr.DataTree.from_dict({"posterior": xr.Dataset(variables)})
        return lv.Posterior.from_idata(model, data, idata)

    return make
