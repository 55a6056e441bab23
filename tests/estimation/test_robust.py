"""MLR against lavaan's, and on its way through the product."""

import pytest

import lvmodels as lv
from forest import LVTree
from methods_cases import ABILITIES, R, pupils, robust

OURS = {
    "chisq.scaled": "chisq",
    "rmsea.scaled": "rmsea_scaled",
    "cfi.scaled": "cfi_scaled",
    "rmsea.robust": "rmsea",
    "rmsea.ci.lower.robust": "rmsea_lower",
    "rmsea.ci.upper.robust": "rmsea_upper",
    "cfi.robust": "cfi",
    "tli.robust": "tli",
}


@pytest.mark.parametrize("case", R["mlr"])
def test_errors_tests_and_indices_are_lavaans(case):
    fit, lavaan = robust(case), R["mlr"][case]
    measures = {theirs: fit.measures[ours] for theirs, ours in OURS.items()}
    assert measures == pytest.approx(lavaan["measures"], rel=0.005)
    table = fit.parameters.drop_duplicates(["lhs", "op", "rhs"])
    errors = table["se"].set_axis(table["lhs"] + table["op"] + table["rhs"])
    assert dict(errors[list(lavaan["se"])]) == pytest.approx(lavaan["se"], rel=0.005)
    difference = lv.compare(fit, robust(case, "; visual =~ x9; x2 ~~ x7"))["chisq_diff"].iloc[1]
    assert difference == pytest.approx(lavaan["difference"], rel=0.01)


def test_ordinal_items_are_refused():
    with pytest.raises(lv.ModelError, match="MLR is for numeric items"):
        lv.Model(ABILITIES, ordered=["x1"]).fit(pupils(), "mlr")


def test_a_saved_fit_stays_robust(tmp_path):
    robust("gaps").save(tmp_path / "fit.lvm", include_data=True)
    loaded = lv.load(tmp_path / "fit.lvm")
    assert "robust RMSEA" in loaded.summary()
    assert loaded.solution.test.statistic == pytest.approx(robust("gaps").measures["chisq"])


def test_ladders_dif_and_trees_stay_robust():
    fit = robust("groups")
    ladder = lv.invariance(fit.model, pupils(), estimator="mlr")
    assert ladder.table.loc["scalar", "chisq"] == pytest.approx(fit.measures["chisq"], rel=1e-4)
    assert fit.dif().loc["x3", "flagged"]
    tree = LVTree(lv.Model(ABILITIES), ["school"]).fit(pupils(), estimator="mlr")
    assert tree.root.measures["chisq"] == pytest.approx(robust("complete").measures["chisq"])
