"""What a second process compiles is what the first will look for."""

import lvmodels as lv
from forest import LVForest
from lvmodels.cli.ahead import KERNELS


def test_a_forest_calls_the_kernels_with_the_types_that_are_compiled_ahead():
    model = lv.Model("f =~ A2 + A3 + A4 + A5", ordered=True)
    LVForest(model, ["age", "gender"], n_trees=3, seed=1).fit(lv.datasets.bfi()[:600]).summary()
    for kernel, signature in KERNELS.items():
        assert signature in kernel.signatures
