import os
import signal
import sqlite3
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
from lvmodels.errors import ConvergenceWarning, FitNote
from simulations import Study, cross
from simulations.runner.fingerprint import _describe, fingerprint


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


def counted(rng, n, sd=1.0):
    print(n, end=" ")
    return draw(rng, n, sd)


def test_more_conditions_and_replications_run_alone_and_give_the_table_of_one_run(tmp_path, capsys):
    first = replace(STUDY, generate=counted)
    first.run(2, out=tmp_path)
    capsys.readouterr()
    larger = replace(first, conditions=[*first.conditions, {"n": 9, "sd": 2.0}, {"n": 4}])
    extended = larger.run(3, out=tmp_path)
    assert capsys.readouterr().out == "9 4 9 4 4 25 9 4 "
    at_once = larger.run(3)
    pd.testing.assert_frame_equal(outcomes(extended), outcomes(at_once), check_exact=True)
    pd.testing.assert_frame_equal(extended.warnings, at_once.warnings)


def test_a_level_put_between_others_gets_the_next_number_and_says_so(tmp_path, capsys):
    replace(STUDY, generate=counted).run(2, out=tmp_path)
    capsys.readouterr()
    larger = replace(STUDY, generate=counted, conditions=cross(n=[4, 9, 25]))
    with pytest.warns(UserWarning, match="new ones last"):
        extended = larger.run(2, out=tmp_path)
    assert capsys.readouterr().out == "9 9 "
    at_once = replace(STUDY, conditions=cross(n=[4, 25, 9])).run(2)
    pd.testing.assert_frame_equal(outcomes(extended), outcomes(at_once), check_exact=True)


def test_a_journal_with_one_fingerprint_of_all_conditions_resumes_and_grows(tmp_path):
    before = STUDY.run(2, out=tmp_path)
    journal = sqlite3.connect(tmp_path / "replications.sqlite")
    journal.executescript(
        "DROP TABLE warnings; UPDATE settings SET name = 'conditions', "
        f"fingerprint = '{fingerprint(STUDY.conditions)}' WHERE name = 'each condition'"
    )
    journal.close()
    with pytest.raises(lv.ModelError, match="changed: conditions"):
        replace(STUDY, conditions=cross(n=[4, 9, 25])).run(2, out=tmp_path)
    larger = replace(STUDY, conditions=cross(n=[4, 25, 9]))
    extended = larger.run(3, out=tmp_path)
    pd.testing.assert_frame_equal(outcomes(extended), outcomes(larger.run(3)), check_exact=True)
    kept = extended.table.query("condition < 3 and replication < 3")
    assert kept["seconds"].tolist() == before.table["seconds"].tolist()


def test_models_and_our_functions_are_described_as_in_saved_journals():
    options = ["f =~ a + b + c", False, "probit", False, None, None, None, (), False]
    assert _describe(lv.Model(options[0]), ()) == ["Model", *_describe(options, ())]
    assert _describe(lv.twopl, (draw,)) == ("lvmodels.model", "twopl")


@pytest.mark.filterwarnings("ignore")
def test_every_warning_is_recorded_with_its_replication(tmp_path):
    def logs(x):
        return {"first": x[0], "warnings": np.log(x[0]) + np.log(x[0])}

    def loud(rng):
        warnings.warn("Drawn.", stacklevel=1)
        return rng.normal(size=1)

    study = Study(loud, {"logs": logs})
    study.run(10, out=tmp_path)
    results = study.run(10, out=tmp_path)
    warned = results.warnings.query("method == 'logs'")
    assert warned["replication"].tolist() == results.table.query("first < 0").replication.tolist()
    assert set(zip(warned["category"], warned["times"], strict=True)) == {("RuntimeWarning", 2)}
    assert results.warnings.query("method.isna()")["message"].tolist() == ["Drawn."] * 10
    assert set(results.table["status"]) == {"ok"}


@pytest.mark.parametrize(
    ("raised", "status"),
    [
        ([lv.FitWarning("Inadmissible."), lv.FitWarning("It did not converge.")], "unconverged"),
        ([ConvergenceWarning("Do not rely on these draws yet.")], "unconverged"),
        ([FitNote("3 rows were left out.")], "ok"),
    ],
)
def test_the_gravest_warning_gives_the_status(raised, status):
    def method(x):
        for warning in raised:
            warnings.warn(warning, stacklevel=1)
        return {}

    results = Study(draw, {"m": method}, cross(n=[1])).run(1)
    assert results.table["status"].tolist() == [status]
    assert results.warnings["message"].tolist() == list(map(str, raised))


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
