import os
import signal
import subprocess
import sys
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lvmodels as lv
from simulations import Study, cross


def draw(rng, n, sd=1.0):
    return rng.normal(0, sd, n)


def location(x):
    return {"estimate": x.mean(), "positive": x.mean() > 0}


def fragile(x):
    if x[0] > 1:
        raise lv.FitError("No maximum.")
    if x[0] < -1:
        warnings.warn("The fit converged; it is inadmissible.", lv.FitWarning, stacklevel=1)
    elif x[0] < 0:
        warnings.warn("The fit did not converge.", lv.FitWarning, stacklevel=1)
    return {"first": x[0], "positive": x[0] > 0}


STUDY = Study(draw, {"mean": location, "fragile": fragile}, cross(n=[4, 25]))


def outcomes(results):
    return results.table.drop(columns="seconds")


def test_the_monte_carlo_error_of_a_mean_is_the_textbook_one():
    results = STUDY.run(200)
    summary = results.summary().query("method == 'mean' and outcome == 'estimate'")
    expected = 1 / np.sqrt(np.array([4, 25]) * 200)
    assert summary["mcse"].to_numpy() == pytest.approx(expected, rel=0.15)
    assert (summary["mean"].abs() < 3 * expected).all()
    resampled = results.bootstrap(lambda t: t.groupby("condition")["estimate"].mean())
    assert resampled["mcse"].to_numpy() == pytest.approx(summary["mcse"], rel=0.15)


def test_rows_of_one_replication_do_not_count_as_independent():
    once = Study(draw, {"m": location}, cross(n=[4])).run(20)
    repeated = Study(draw, {"m": lambda x: pd.DataFrame([location(x)] * 9)}, cross(n=[4])).run(20)
    pd.testing.assert_frame_equal(once.summary(), repeated.summary())


def test_failed_and_inadmissible_fits_are_counted_and_kept():
    results = replace(STUDY, methods={"fragile": fragile, "x": lambda x: {"x": x[0]}}).run(40)
    x = results.table.query("condition == 1 and method == 'x'")["x"]
    expected = np.histogram(x, [-np.inf, -1, 0, 1, np.inf])[0]
    row = results.summary().query("method == 'fragile' and outcome == 'positive'").iloc[0]
    assert row[["inadmissible", "unconverged", "ok", "failed"]].tolist() == expected.tolist()
    assert expected.min() > 0
    assert row["mean"] == pytest.approx((x[x <= 1] > 0).mean())
    assert row["replications"] == 40 - row["failed"]
    assert results.summary(only_ok=True)["replications"].iloc[0] == row["ok"]
    assert set(results.table.query("status == 'failed'")["message"]) == {"No maximum."}


def test_a_method_that_always_fails_still_has_a_summary():
    def never(x):
        raise lv.FitError("No.")

    assert replace(STUDY, methods={"never": never}).run(3).summary()["failed"].tolist() == [3, 3]


def test_a_bug_in_a_method_stops_the_study():
    with pytest.raises(AttributeError):
        replace(STUDY, methods={"typo": lambda x: x.maen()}).run(1)


def test_methods_that_share_a_fit_share_its_fate():
    table = replace(STUDY, methods={("a", "b"): lambda x: [fragile(x), location(x)]}).run(20).table
    a, b = (table.query("method == @name")["status"].tolist() for name in "ab")
    assert a == b
    assert "failed" in a


@settings(derandomize=True, max_examples=10, deadline=None)
@given(seed=st.integers(0, 2**70), first=st.integers(1, 4), then=st.integers(1, 4))
def test_any_earlier_run_in_the_folder_leaves_the_table_the_same(
    tmp_path_factory, seed, first, then
):
    out = tmp_path_factory.mktemp("study")
    STUDY.run(first, seed=seed, out=out)
    resumed, fresh = STUDY.run(then, seed=seed, out=out), STUDY.run(then, seed=seed)
    pd.testing.assert_frame_equal(outcomes(resumed), outcomes(fresh), check_exact=True)
    assert fresh.table["estimate"].dropna().is_unique


def test_the_table_does_not_depend_on_the_number_of_workers():
    pd.testing.assert_frame_equal(outcomes(STUDY.run(6, n_jobs=2)), outcomes(STUDY.run(6)))


SCRIPT = """
import os, signal, sys
from simulations import Study, cross

def method(x):
    with open("calls", "a") as calls:
        calls.write(".")
    if os.path.getsize("calls") == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    return {"mean": x.mean(), "known": "a" in {"a", "b", "c"}}

study = Study(lambda rng, n: rng.normal(size=n), {"m": method}, cross(n=[3, 9]))
study.run(5, out=sys.argv[1]).table.drop(columns="seconds").to_csv(sys.argv[1] + ".csv")
"""


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_a_killed_study_resumes_where_it_stopped_and_gives_the_same_table(tmp_path):
    def run(out, die_at):
        command = [sys.executable, "-c", SCRIPT, out, str(die_at)]
        return subprocess.run(command, cwd=tmp_path).returncode

    assert run("killed", die_at=6) == -signal.SIGKILL
    assert run("killed", die_at=0) == 0
    assert (tmp_path / "calls").stat().st_size == 10 + 1
    assert run("calm", die_at=0) == 0
    assert (tmp_path / "killed.csv").read_text() == (tmp_path / "calm.csv").read_text()


@pytest.mark.parametrize(
    ("change", "seed", "named"),
    [
        ({}, 2, "seed"),
        ({"conditions": cross(n=[4, 26])}, 1, "conditions"),
        ({"generate": partial(draw, sd=2)}, 1, "generate"),
        ({"methods": {"mean": location, "fragile": location}}, 1, "methods"),
    ],
)
def test_a_resume_with_changed_settings_is_refused(tmp_path, change, seed, named):
    before = STUDY.run(2, out=tmp_path)
    with pytest.raises(lv.ModelError, match=f"changed: {named}"):
        replace(STUDY, **change).run(3, seed=seed, out=tmp_path)
    pd.testing.assert_frame_equal(STUDY.run(2, out=tmp_path).table, before.table)


@pytest.mark.parametrize("edit", [("SD = 1", "SD = 2"), ("* SD", "/ SD"), ("0.5", "0.6")])
def test_an_edit_to_a_helper_or_a_constant_is_a_changed_setting(tmp_path, edit):
    source = "SD = 1\nhelper = lambda x: x * SD + 0.5\nmethod = lambda x: {'y': helper(x[0])}"

    def run(source):
        exec(source, script := {"__name__": "script"})
        replace(STUDY, methods={"m": script["method"]}).run(1, out=tmp_path)

    run(source)
    run("# A comment changes nothing.\n" + source)
    with pytest.raises(lv.ModelError, match="changed: methods"):
        run(source.replace(*edit))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"conditions": {"n": [4, 25]}}, "list of dicts"),
        ({"conditions": cross(method=["a"])}, "cannot set 'method'"),
        ({"methods": {"a": location, ("a", "b"): location}}, "distinct names"),
        ({"methods": {"m": np.mean}}, "dict or a DataFrame"),
        ({"methods": {"m": lambda x: {"n": 1}}}, "returns 'n'"),
        ({"methods": {"m": lambda x: {"x": x}}}, "several values for 'x'"),
    ],
)
def test_a_malformed_study_is_refused_by_name(change, message):
    with pytest.raises(lv.ModelError, match=message):
        replace(STUDY, **change).run(1)


def test_a_foreign_file_in_the_folder_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / "replications.sqlite").write_text("my notes")
    with pytest.raises(lv.DataError, match="cannot hold"):
        STUDY.run(1, out=tmp_path)
    assert path.read_text() == "my notes"
