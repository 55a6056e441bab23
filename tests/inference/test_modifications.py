"""Modification indices against lavaan's, and against fitting the freer model."""

import numpy as np
import pytest

import lvmodels as lv
from methods_cases import ABILITIES, R, ordinal, pupils, robust

KEY = ["lhs", "op", "rhs"]


def assert_as_lavaan(fit, rows):
    table, labels = fit.modification_indices(), fit.problem.codebook.group_labels or [None]
    ours = {tuple(row[:4]): row[4:6] for row in table.to_numpy().tolist()}
    for lhs, op, rhs, group, *expected in rows:
        label = labels[group - 1]
        numbers = ours.get((lhs, op, rhs, label)) or ours[rhs, op, lhs, label]
        assert numbers == pytest.approx(expected, rel=0.01), (lhs, op, rhs)


@pytest.mark.parametrize("case", R["mlr"])
def test_numeric_items_have_lavaans(case):
    assert_as_lavaan(robust(case), R["mlr"][case]["indices"])


@pytest.mark.parametrize("estimator", ["wls", "wlsmv"])
def test_least_squares_has_lavaans(estimator):
    assert_as_lavaan(ordinal(estimator), R[estimator])


def test_equalities_have_lavaans_score_tests():
    table = lv.Model(ABILITIES, group="school").fit(pupils()).modification_indices()
    table.index = table["lhs"] + table["op"] + table["rhs"]
    for name, statistic in R["equalities"].items():
        assert list(table.loc[name, "mi"]) == pytest.approx([statistic] * 2, rel=0.01)
    assert list(table.loc["x3~1"].sort_values("group")["epc"]) == pytest.approx(
        R["x3_epc"], rel=0.01
    )


def test_only_what_can_be_freed_is_listed():
    table = robust("complete").modification_indices()
    assert table["op"].value_counts().to_dict() == {"~~": 36, "=~": 18}
    assert table["mi"].is_monotonic_decreasing
    for ordered in (False, True):
        saturated = lv.Model("A =~ A2 + A3 + A4", ordered=ordered).fit(lv.datasets.bfi())
        assert saturated.modification_indices().empty


TWO = "f =~ 1*y1 + 1*y2 + 1*y3; g =~ 1*y4 + 1*y5 + 1*y6; f ~~ 0.4*g"
SIX = [f"y{j}" for j in range(1, 7)]


@pytest.mark.parametrize(
    ("base", "line", "ordered"),
    [
        ("", "g =~ 0.15*y1", SIX),
        ("", "y1 ~~ 0.15*y4", SIX),
        ("y2 ~~ y5", "y1 ~~ 0.15*y4", SIX),
        ("y2 ~~ y5", "g =~ 0.15*y1", SIX[:4]),
        ("f ~ x; g ~ x; y5 ~ x", "y1 ~ 0.12*x", SIX),
    ],
)
def test_marginal_ml_foresees_the_freer_fit(base, line, ordered):
    truth = f"{TWO}; {line}" + "; f ~ 0.5*x" * ("x" in base)
    data = lv.Model(truth, ordered=ordered).simulate(3000, seed=1)
    data = data.mask((np.random.default_rng(1).random(data.shape) < 0.1) & (data.columns != "x"))
    syntax, (lhs, op, rhs) = f"f =~ y1 + y2 + y3; g =~ y4 + y5 + y6; {base}", line.split()
    key = lhs, op, rhs.split("*")[1]
    fit, freer = (
        lv.Model(s, ordered=ordered).fit(data) for s in (syntax, f"{syntax}; {' '.join(key)}")
    )
    table = fit.modification_indices().set_index(KEY)
    ratio = 2 * (freer.measures["loglik"] - fit.measures["loglik"])
    assert table.loc[key, "mi"] == pytest.approx(ratio, rel=0.1)
    estimate = freer.parameters.set_index(KEY).loc[key, "est"]
    assert table.loc[key, "epc"] == pytest.approx(estimate, rel=0.2)
    assert ("f", "=~", "y1") not in table.index


def test_a_shifted_threshold_leads_the_list(survey, model):
    table = model.replace(group="region").fit(survey).modification_indices()
    assert (table.loc[0, "lhs"], table.loc[0, "group"]) == ("q3", "east")


def test_copies_in_a_cluster_count_once():
    twice = pupils().loc[np.arange(301).repeat(2)].rename_axis("pupil").reset_index()
    table = lv.Model(ABILITIES).fit(twice, cluster="pupil").modification_indices()
    once = robust("complete").modification_indices()
    assert np.allclose(np.sort(table["pvalue"]), np.sort(once["pvalue"]), atol=1e-3)
