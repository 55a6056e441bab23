from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import lvmodels as lv
from lvmodels.moderation import fitting
from lvmodels.problem import Problem

FIT = ["fit", "survey.csv", "--model", "f =~ q1 + q2 + q3 + q4", "--ordered", "--out", "out"]
MODERATE = [*FIT, "--moderate", "age,region"]


@pytest.fixture(autouse=True)
def _file(survey, tmp_path):
    survey.to_csv(tmp_path / "survey.csv", index=False)


def exit_code(run, *arguments):
    with pytest.raises(SystemExit) as stop:
        run(*arguments)
    return stop.value.code


def test_the_command_writes_what_python_gives_and_score_repeats_it(run, survey, model):
    assert "q4 along age" in run(*MODERATE, "--anchors", "q1").out
    moderated = model.moderate(survey, ["age", "region"], anchors=["q1"])
    scores = pd.read_csv("out/scores.csv")
    assert_frame_equal(scores[["f", "f_se"]], moderated.scores())
    assert scores["f_group"].tolist() == pytest.approx(
        moderated.scores(prior="group")["f"].tolist(), nan_ok=True
    )
    assert pd.read_csv("out/bias.csv")["flagged"].equals(moderated.bias().items["flagged"])
    assert len(pd.read_csv("out/gaps.csv")) == 3
    assert len(pd.read_csv("out/effects.csv")) == len(lv.load("out/moderated.lvm").effects)
    run("score", "out/moderated.lvm", "survey.csv", "--out", "again")
    assert_frame_equal(pd.read_csv("again/scores.csv"), scores)


@pytest.mark.parametrize("options", [["--method", "wle"], ["--estimator", "wlsmv"]])
def test_options_that_cannot_apply_are_refused(run, options):
    assert options[0] in exit_code(run, *MODERATE, *options)


def test_a_search_that_did_not_settle_keeps_its_files_and_fails(run, monkeypatch):
    monkeypatch.setattr(fitting, "_MOST_PASSES", 1)
    assert exit_code(run, *MODERATE) == 3
    assert "Do not rely" in Path("out/report.html").read_text("utf-8")
    assert exit_code(run, "score", "out/moderated.lvm", "survey.csv", "--out", "again") == 3


def test_a_single_model_that_did_not_converge_is_kept(run, monkeypatch):
    solve = Problem.solve
    monkeypatch.setattr(Problem, "solve", lambda self: replace(solve(self), converged=False))
    assert exit_code(run, *MODERATE) == 3
    assert Path("out/failed-fit.html").exists()
