"""A user's PyTensor settings change no result, and stay as they were."""

import os
import subprocess
import sys

import numpy as np
import pytensor

import lvmodels as lv
from forest import LVTree

SCRIPT = """
import numpy as np, pytensor
import lvmodels as lv
from forest import LVTree
data, model = lv.datasets.bfi(), lv.Model("f =~ A2 + A3 + A4 + A5", ordered=True)
np.savez(
    "results",
    fit=model.fit(data).scores(),
    tree=LVTree(model, ["gender"], seed=1).fit(data).scores()["f"],
)
assert pytensor.config.floatX == "float32"
"""


def test_fits_and_trees_are_the_same_under_float32(tmp_path):
    flags = os.environ.get("PYTENSOR_FLAGS", "") + ",floatX=float32"
    environment = os.environ | {"PYTENSOR_FLAGS": flags}
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, check=True)
    data, model = lv.datasets.bfi(), lv.Model("f =~ A2 + A3 + A4 + A5", ordered=True)
    tree = LVTree(model, ["gender"], seed=1).fit(data)
    with np.load(tmp_path / "results.npz") as results:
        np.testing.assert_allclose(results["fit"], model.fit(data).scores(), atol=1e-10)
        np.testing.assert_allclose(results["tree"], tree.scores()["f"], atol=1e-10)


def test_the_pymc_model_has_the_same_likelihood_under_float32(survey, model):
    def likelihood():
        built = model.to_pymc(survey[:100])
        assert {value.dtype for value in built.value_vars} == {"float64"}
        point = {v.name: np.full(v.type.shape, 0.3) for v in built.value_vars}
        return built.compile_logp(mode="FAST_COMPILE")(point)

    expected = likelihood()
    with pytensor.config.change_flags(floatX="float32"):
        np.testing.assert_allclose(likelihood(), expected, rtol=1e-8)
        assert pytensor.config.floatX == "float32"
