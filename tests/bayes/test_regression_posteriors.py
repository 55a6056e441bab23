"""Regressions written in the syntax."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from pymc.testing import mock_sample

import lvmodels as lv
from lvmodels.bayes import free

pytestmark = pytest.mark.usefixtures("uncompiled")

SCALES = "a =~ A2 + A3 + A5; n =~ N1 + N2 + N3"


@pytest.mark.parametrize(
    "model",
    [
        lv.Model(f"{SCALES}; a ~ age + gender; n ~ a; N3 ~ gender", ordered=True),
        lv.Model(f"{SCALES}; E4 ~ b*a + age; n ~ c*E4; indirect := b*c", group="gender"),
        lv.Model("a =~ A2 + A3 + A5; a ~ E4; E4 ~ age", ordered=True),
    ],
)
def test_the_sampled_likelihood_and_scores_are_those_of_the_fit(model, bfi):
    data = bfi[:300]
    fit = model.fit(data)
    estimates = dict(zip(fit.problem.names, fit.theta, strict=True))
    pymc_model = model.to_pymc(data, priors={"regressions": (0, 0.01), "loadings": (1, 0.1)})
    assert np.isfinite(pymc_model.compile_dlogp()(pymc_model.initial_point())).all()
    at_the_estimates = {
        name: [estimates[label] for label in pymc_model.coords[free.dimension(name)]]
        for name in free.places(fit.problem.layout)
    }
    with pm.Model() as fixed:
        model.to_pymc(data, parameters=at_the_estimates)
        pm.Normal("unused")
    loglik = fixed.compile_logp(fixed["answers"], sum=False)({"unused": 0.0})[0]
    np.testing.assert_allclose(loglik, fit.loglik(data), atol=0.003)

    posterior = mock_sample(2, model=fixed, chains=1)["posterior"].to_dataset()
    post = lv.Posterior.from_idata(model, data, xr.DataTree.from_dict({"posterior": posterior}))
    np.testing.assert_allclose(post.parameters["est"], fit.parameters["est"], atol=1e-9)
    scores = post.scores(prior="group")["score"].sel(factor="a")
    np.testing.assert_allclose(scores, fit.scores(prior="group")["a"])
    tree, answered = post.predictive(seed=1), data["A2"].notna()
    np.testing.assert_allclose(tree["log_likelihood"]["A2"][0, 0], loglik[answered], atol=1e-3)
    assert tree["posterior_predictive"]["A2"].mean() == pytest.approx(data["A2"].mean(), abs=0.2)


def test_regressions_and_tensors_are_not_combined(bfi):
    with pytest.raises(lv.ModelError, match="cannot be combined"):
        lv.Model(f"{SCALES}; a ~ age").to_pymc(bfi, trait_sd={"a": 2.0})
