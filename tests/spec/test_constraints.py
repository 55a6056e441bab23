"""Linear constraints and definitions, in everything that is built on a fit."""

import json
from zipfile import ZipFile

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import lvmodels as lv
from forest import LVForest

ITEMS = ["A2", "A3", "A4", "A5"]
MARKED = "f =~ a*A2 + b*A3 + c*A4 + d*A5; ratio := b/c"
EFFECTS = f"{MARKED}; f =~ NA*A2; a + b + c + d == 4"
CENTRED = f"{EFFECTS}; A2 ~ i*1; A3 ~ j*1; A4 ~ k*1; A5 ~ l*1; f ~ NA*1; i + j + k + l == 0"
ROUTES = [(False, "ml"), (False, "wls"), (True, "ml"), (True, "wlsmv"), (["A3", "A4"], "ml")]


def unit_free(fit):
    table = fit.parameters.query("op in ('=~', ':=')")
    return [*table["std"], *table["std_se"], *table.iloc[-1][["est", "se"]]]


@pytest.mark.parametrize(("ordered", "estimator"), ROUTES)
def test_effects_coding_changes_nothing_but_the_unit(ordered, estimator, bfi):
    marked, coded = (lv.Model(s, ordered=ordered).fit(bfi, estimator) for s in (MARKED, EFFECTS))
    assert coded.parameters.query("op == '=~'")["est"].sum() == pytest.approx(4)
    assert_allclose(coded.measures, marked.measures, rtol=1e-4, atol=1e-5)
    assert_allclose(unit_free(coded), unit_free(marked), rtol=2e-3)
    assert_allclose(coded.contributions().sum(), 0, atol=0.02)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
def test_effects_coding_puts_the_factor_on_the_items_scale_whatever_that_is(unit, bfi):
    fit = lv.Model(CENTRED).fit((bfi[ITEMS] + 50) * unit)
    mean = fit.parameters.query("lhs == 'f' and op == '~1'")["est"].item()
    assert fit.converged
    assert mean == pytest.approx((bfi[ITEMS].mean(axis=None) + 50) * unit)


def test_thresholds_can_be_effects_coded(bfi):
    cuts = "; ".join(f"{item} | t{item}*t3" for item in ITEMS)
    syntax = f"{EFFECTS}; {cuts}; f ~ NA*1; tA2 + tA3 + tA4 + tA5 == 0"
    marked, coded = (lv.Model(s, ordered=True).fit(bfi) for s in (MARKED, syntax))
    assert coded.parameters.query("rhs == 't3'")["est"].sum() == pytest.approx(0)
    assert coded.measures["loglik"] == pytest.approx(marked.measures["loglik"], abs=1e-3)


@pytest.mark.parametrize("parameters", ["all", "items", ["A2"], ["A5"]])
def test_stability_tests_do_not_depend_on_the_coding(parameters, bfi):
    tests = [
        lv.Model(s).fit(bfi).stability(["age", "gender"], parameters) for s in (MARKED, CENTRED)
    ]
    assert_frame_equal(*tests, rtol=2e-3)


def test_dif_tests_do_not_depend_on_the_coding(bfi):
    tests = [lv.Model(s, group="gender").fit(bfi).dif() for s in (MARKED, CENTRED)]
    # Effects are one Newton step from the fit, which depends a little on the coordinates.
    assert_frame_equal(*tests, rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize(("ordered", "estimator"), [(False, "ml"), (True, "wlsmv")])
def test_a_constraint_is_tested_by_comparison(ordered, estimator, bfi):
    syntaxes = f"{EFFECTS}; gap := b - 1.5*c", f"{MARKED}; b == 1.5*c"
    free, bound = (lv.Model(s, ordered=ordered).fit(bfi, estimator) for s in syntaxes)
    test, wald = lv.compare(free=free, bound=bound).iloc[-1], free.parameters["z"].iloc[-1] ** 2
    assert test["df_diff"] == 1
    assert test["chisq_diff"] == pytest.approx(wald, rel=0.1)


@pytest.mark.parametrize(
    ("constraints", "modifiers"),
    [
        ("b - c == 0; 2*c == 2*b", "f =~ a*A2 + b*A3 + b*A4 + d*A5"),
        ("b + c == 3; b - c == 1", "f =~ A2 + 2*A3 + 1*A4 + A5"),
        ("a*b == d", "f =~ A2 + b*A3 + A4 + b*A5"),
    ],
)
def test_constraints_that_only_tie_or_fix_leave_the_plain_table(constraints, modifiers, bfi):
    tables = [
        lv.Model(s).prepare(bfi).layout.table for s in (f"{MARKED}; {constraints}", modifiers)
    ]
    assert [row.tie for row in tables[0]] == [row.tie for row in tables[1]]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.integers(-3, 3), min_size=4, max_size=4), min_size=1, max_size=5))
def test_any_solvable_constraints_are_met_and_cost_their_rank(bfi, weights):
    weights = np.array(weights)
    totals = weights @ [1, 2, 3, 4]
    lines = [
        " + ".join(f"{w}*{label}" for w, label in zip(row, "abcd", strict=True)) + f" == {total}"
        for row, total in zip(weights, totals, strict=True)
    ]
    layout = lv.Model("\n".join([MARKED, *lines]), std_lv=True).prepare(bfi).layout
    theta = np.random.default_rng(1).normal(size=layout.n_free)
    matrices = layout.matrices(theta)
    assert layout.n_free == 12 - np.linalg.matrix_rank(weights)
    assert_allclose(weights @ matrices.loadings[:, 0], totals, atol=1e-9)
    assert_allclose(layout.project([matrices]), theta)
    moved = layout.matrices(0 * theta).loadings + np.tensordot(
        theta, layout.directions[0].loadings, 1
    )
    assert_allclose(moved, matrices.loadings, atol=1e-12)


def test_a_constraint_that_the_data_contradict_is_named():
    with pytest.raises(lv.FitError, match=r"without the constraints \(==\) on b"):
        lv.Model("f =~ x1 + a*x2 + b*x3 + x4; a == -b").fit(lv.datasets.holzinger_swineford())


def test_priors_are_refused_where_constraints_set_a_parameter(bfi):
    with pytest.raises(lv.ModelError, match="linear constraint"):
        lv.Model(EFFECTS).fit(bfi, priors={"loadings": (1, 1)})
    with pytest.raises(lv.ModelError, match="linear constraints"):
        lv.Model(EFFECTS).to_pymc(bfi)


def test_a_posterior_defines_its_parameters_draw_by_draw(bfi):
    fit = lv.Model(f"{MARKED}; twice := 2*a*ratio").fit(bfi)
    draws = np.random.default_rng(1).multivariate_normal(fit.theta, fit.covariance, (2, 50))
    table = lv.Posterior(fit.model, fit.problem, draws, fit.group_sizes, xr.DataTree()).parameters
    ratios = draws[..., 0] / draws[..., 1]
    expected = np.outer([1, 2], [ratios.mean(), ratios.std()])
    assert_allclose(table.query("op == ':='")[["est", "sd"]], expected)


def test_a_forest_scores_alike_under_either_coding(bfi):
    data = bfi.assign(A4=bfi["A4"] + 2.0 * (bfi["third"] == 0))
    scores = [
        LVForest(lv.Model(s), ["third"], n_trees=3, seed=1).fit(data).scores()["f"]
        for s in (MARKED, CENTRED)
    ]
    assert scores[0].corr(scores[1]) > 0.999
    assert scores[0].corr(lv.Model(MARKED).fit(data).scores()["f"]) < 0.999


def test_constraints_and_definitions_are_saved(bfi, tmp_path):
    fit = lv.Model(CENTRED, group="gender").fit(bfi)
    fit.save(tmp_path / "fit.lvm")
    loaded = lv.load(tmp_path / "fit.lvm")
    assert loaded.model == fit.model
    assert_frame_equal(loaded.parameters, fit.parameters, check_exact=True)
    assert "ratio := b/c" in loaded.summary()


@pytest.mark.parametrize(
    ("written", "fitted_as"),
    [
        ("f =~ A2 + a*A3 + b*A4 + A5; a + b == 2", "f =~ A2 + 2*A3 + 2*A4 + A5"),
        ("f =~ A2 + c(NA, NA)*A3 + A4 + A5", "f =~ A2 + c(p, q)*A3 + A4 + A5"),
        ("f =~ A2 + Inf*A3 + Inf*A4 + A5", "f =~ A2 + p*A3 + p*A4 + A5"),
    ],
)
def test_a_file_keeps_its_model_when_its_syntax_has_changed_meaning(
    written, fitted_as, bfi, tmp_path
):
    data = bfi.assign(A5=bfi["A5"].where(bfi["gender"] == "male"))
    fit, path = lv.Model(fitted_as, group="gender").fit(data), tmp_path / "fit.lvm"
    fit.save(path)
    with ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    members["model.json"] = json.dumps(json.loads(members["model.json"]) | {"syntax": written})
    with ZipFile(path, "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    loaded = lv.load(path)
    assert_frame_equal(loaded.parameters, fit.parameters)
    assert_allclose(loaded.model.fit(data).theta, fit.theta)
