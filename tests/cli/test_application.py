"""Exit codes tell a script what became of a command."""

import signal
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import lvmodels as lv
from lvmodels.problem import Problem

MODEL = ["survey.csv", "--model", "f =~ q1 + q2 + q3 + q4", "--ordered", "--out", "out"]

pytestmark = pytest.mark.filterwarnings("ignore::lvmodels.FitWarning")


@pytest.fixture
def code(run, survey):
    survey.to_csv("survey.csv", index=False)

    def code(*arguments):
        with pytest.raises(SystemExit) as ending:
            run(*arguments)
        return ending.value.code

    return code


@pytest.fixture
def stuck(monkeypatch):
    solve = Problem.solve
    monkeypatch.setattr(Problem, "solve", lambda self: replace(solve(self), converged=False))


def written(folder="out"):
    return {path.name for path in Path(folder).iterdir()}


def test_a_fit_that_did_not_converge_keeps_its_files_and_fails(code, stuck, capsys):
    assert code("fit", *MODEL) == 3
    assert "Error: The fit did not converge" in capsys.readouterr().err
    assert written() == {"scores.csv", "parameters.csv", "report.html", "fit.lvm"}
    assert code("score", "out/fit.lvm", "survey.csv", "--out", "again") == 3
    assert written("again") == {"scores.csv"}


def test_a_forest_that_cannot_start_keeps_the_fit_to_everyone_and_fails(code, stuck):
    assert code("forest", *MODEL, "--covariates", "age") == 3
    assert written() == {"failed-fit.csv", "failed-fit.html"}


def test_estimates_that_give_no_scores_are_kept_too(code, monkeypatch):
    def refuse(*_, **__):
        raise lv.FitError("No scores.")

    monkeypatch.setattr(lv.Fit, "scores", refuse)
    assert code("fit", *MODEL) == "Error: No scores."
    assert pd.read_csv("out/scores.csv")["f"].isna().all()
    assert pd.read_csv("out/parameters.csv")["est"].notna().all()


def test_a_terminated_command_leaves_what_was_ready_and_no_draft(code, monkeypatch):
    monkeypatch.delattr("os.O_TMPFILE", raising=False)
    monkeypatch.setattr(lv.Fit, "save", lambda *_: signal.raise_signal(signal.SIGTERM))
    earlier = signal.getsignal(signal.SIGTERM)
    assert code("fit", *MODEL) == 143
    assert set(written()) == {"scores.csv", "parameters.csv"}
    assert signal.getsignal(signal.SIGTERM) == earlier


def test_a_mistyped_option_has_a_code_of_its_own(code):
    assert code("fit", *MODEL, "--no-such-option") == 2
