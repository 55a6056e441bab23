"""Sampling without nutpie, as on Python 3.15."""

import pickle

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytest

import lvmodels as lv
from lvmodels.bayes import samplers
from lvmodels.bayes.workspace import Workspace


@pytest.fixture(autouse=True)
def without_nutpie(monkeypatch):
    monkeypatch.setattr(samplers, "has_nutpie", lambda: False)


def test_pymcs_own_nuts_gives_distinct_chains_of_the_posterior_quietly(capfd):
    with pm.Model():
        pm.Normal("answer", pm.Normal("mean"), observed=[2.0])
        space = Workspace()
    options = {"whiten": True, "tune": 200, "draws": 500, "seed": 1, "progress": False}
    with pytensor.config.change_flags(floatX="float32"):
        idata = samplers.run_nuts(space, ["mean"], chains=2, cores=1, **options)
    draws = idata["posterior"]["mean"]
    assert draws.dtype == np.float64 and draws["chain"].to_numpy().tolist() == [0, 1]
    assert (draws[0] != draws[1]).all() and idata["sample_stats"]["diverging"].shape == (2, 500)
    assert [draws.mean(), draws.var()] == pytest.approx([1, 0.5], abs=0.15)
    assert idata["observed_data"]["answer"] == 2 and list(idata["posterior"]) == ["mean"]
    assert capfd.readouterr() == ("", "")


def test_a_model_reaches_another_process_whole(bfi, uncompiled):
    pymc_model = lv.grm(["A2", "A3", "A5"]).to_pymc(bfi[:100])
    copy, start = pickle.loads(cloudpickle.dumps(pymc_model)), pymc_model.initial_point()
    assert copy.compile_logp()(start) == pymc_model.compile_logp()(start)


def test_what_needs_nutpie_says_so():
    with pytest.raises(lv.LVError, match=r"This needs nutpie.*3\.14"):
        samplers.require_nutpie("This")
