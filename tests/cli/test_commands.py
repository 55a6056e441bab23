"""The commands, from a researcher's file to the folder of results."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import lvmodels as lv
from forest import LVForest
from lvmodels.cli.spreadsheets import inert

SYNTAX = "f =~ q1 + q2 + q3 + q4"
MODEL = ["--model", SYNTAX, "--ordered", "--out", "out"]
FOREST = [*MODEL, "--covariates", "age,region", "--seed", 1, "--trees", 3, "--min-leaf", 300]
ITEMS = ["q1", "q2", "q3", "q4"]
WORDS = {1: "nie", 2: "später, vielleicht", 3: "immer"}
ORDER = ["--order", 'nie,"später, vielleicht",immer']


def written(name="out/scores.csv"):
    return pd.read_csv(name, dtype={"person": str})


def assert_scores(expected, name="out/scores.csv"):
    assert_frame_equal(written(name).iloc[:, 1:], expected, rtol=1e-9, atol=1e-9)


def with_second_prior(grown, prior, second):
    other = grown.scores(prior=second)[["f", "f_se"]]
    return grown.scores(prior=prior).join(other.set_axis([f"f_{second}", f"f_{second}_se"], axis=1))


def as_text(data, path, before="", encoding="utf-8", edit=str, **dialect):
    Path(path).write_bytes((before + edit(data.to_csv(index=False, **dialect))).encode(encoding))


def in_words(data):
    return data.assign(**{item: data[item].map(WORDS) for item in ITEMS})


def with_code(data, code):
    return data.fillna(dict.fromkeys(ITEMS, code))


def labelled(write, **options):
    labels = dict.fromkeys(ITEMS, WORDS)
    return lambda data, path: write(data, path, variable_value_labels=labels, **options)


def spss_with_user_missing(data, path):
    labelled(pyreadstat.write_sav, missing_ranges={i: [99] for i in ITEMS})(
        with_code(data, 99), path
    )


SAVINGS = {
    "clean.csv": (as_text, []),
    "bom.csv": (lambda d, p: as_text(d, p, encoding="utf-8-sig", lineterminator="\r\n"), []),
    "german.csv": (lambda d, p: as_text(d, p, encoding="cp1252", sep=";", decimal=","), []),
    "unicode.txt": (lambda d, p: as_text(d, p, encoding="utf-16", sep="\t"), []),
    "titled.csv": (lambda d, p: as_text(d, p, "Our survey,,,,,,\n,,,,,,\n"), []),
    "blank rows.csv": (lambda d, p: as_text(d, p, edit=lambda t: t.replace("\n", "\n\n")), []),
    "spaces.csv": (lambda d, p: as_text(d, p, edit=lambda t: t.replace(",", " , ")), []),
    "r.csv": (lambda d, p: as_text(d, p, na_rep="NA"), []),
    "coded.csv": (lambda d, p: as_text(with_code(d, -9), p), ["--missing=-9"]),
    "words.tsv": (lambda d, p: as_text(in_words(d), p, sep="\t"), ORDER),
    "book.xlsx": (lambda d, p: d.to_excel(p, index=False, startrow=2), []),
    "spss.sav": (spss_with_user_missing, []),
    "stata.dta": (labelled(pyreadstat.write_dta), []),
    "sas.xpt": (pyreadstat.write_xport, []),
    "table.parquet": (pd.DataFrame.to_parquet, []),
}


@pytest.mark.parametrize("name", SAVINGS)
def test_each_saving_of_a_survey_gives_the_clean_scores(run, survey, model, name, monkeypatch):
    monkeypatch.setattr("forest.reporting.report._plots", lambda *_: {})  # they are slow
    save, options = SAVINGS[name]
    save(survey, name)
    run("forest", name, *FOREST, "--id", "person", *options)
    grown = LVForest(model, ["age", "region"], seed=1, n_trees=3, min_leaf=300).fit(survey)
    assert len(grown.leaves) > 1
    expected = with_second_prior(grown, "group", "pooled")
    assert_scores(expected)
    assert written().iloc[:, 0].tolist() == survey["person"].tolist()
    assert written("out/leaves.csv")["rule"].tolist() == grown.leaves["rule"].tolist()

    run("score", "out/forest.lvm", name, "--out", "again")
    assert_scores(expected, "again/scores.csv")


@pytest.mark.parametrize(
    ("change", "arguments", "cause"),
    [
        (lambda d: with_code(d, -9), MODEL, "--missing=-9"),
        (in_words, MODEL, "--order"),
        (
            in_words,
            [*MODEL, "--order", "q1=nie,immer"],
            "On the command line, missing is --missing",
        ),
        (in_words, [*MODEL, "--order", "a,b", "--order", "c,d"], "each names its columns"),
        (None, ["--model", "f =~ q1 + q2 + q33", "--out", "out"], "Did you mean 'q3'"),
        (None, ["--model", "model.txt", "--out", "out"], "neither a file"),
        (None, [*MODEL, "--type", "nominal"], "--type region,sex=nominal"),
        (None, [*MODEL, "--header", "first"], "--header takes"),
        (None, [*MODEL, "--sheet", "one"], "does not apply"),
        (None, [*MODEL, "--prior", "flat"], "--prior takes"),
        (None, [*MODEL, "--prior", "group", "--method", "wle"], "uses no prior"),
        (None, [*MODEL, "--partial", "q1"], "group_partial is --partial"),
        (None, [*MODEL, "--group", "region", "--equal", "none"], "--within-group"),
        (None, [*MODEL[:-1], "survey.csv/out"], "--out needs a folder"),
    ],
)
def test_a_mistake_ends_in_a_message_that_names_it(run, survey, change, arguments, cause):
    as_text(change(survey) if change else survey, "survey.csv")
    with pytest.raises(SystemExit) as stop:
        run("fit", "survey.csv", *arguments)
    assert stop.value.code.startswith("Error: ")
    assert cause in stop.value.code
    assert not Path("out").exists()


def test_fit_passes_on_its_options_and_score_remembers_them(run, survey):
    survey["school"] = np.arange(len(survey)) % 90
    as_text(with_code(survey, -8).replace({"q4": {-8: 77}}), "survey.csv")
    Path("model.txt").write_text(f"# Größe\n{SYNTAX}\n", "utf-8-sig")
    printed = run(
        "fit", "survey.csv", "--model", "model.txt", "--ordered", "q1,q2", "q3", "--link", "logit",
        "--std-lv", "--group", "region", "--reference", "west", "--partial", "q3", "f =~ q2",
        "--weights", "age", "--cluster", "school", "--method", "map", "--prior", "-0.5,2",
        "--missing", "-8,-9", "--missing", "q4=77", "--out", "out",
        "--type", "school=nominal", "--include-data",
    )  # fmt: skip
    model = lv.Model(
        SYNTAX, ordered=ITEMS[:3], link="logit", std_lv=True, group="region", reference="west",
        group_partial=["q3", "f =~ q2"],
    )  # fmt: skip
    fit = model.fit(survey, weights="age", cluster="school")
    assert_scores(fit.scores(None, "map", (-0.5, 2)))
    assert fit.summary("map", (-0.5, 2.0)) in printed.out
    assert written()["row"].tolist() == list(range(1, len(survey) + 1))
    parameters = written("out/parameters.csv")
    assert_frame_equal(parameters[["op", "est", "se"]], fit.parameters[["op", "est", "se"]])
    assert lv.load("out/fit.lvm").problem.has_data

    # Undeclared, the numeric item's 77 would pass for an answer.
    pd.read_csv("survey.csv").drop(columns="school").to_csv("new.csv", index=False)
    assert "--missing=q4=77" in run("score", "out/fit.lvm", "new.csv", "--out", "new").out
    assert_scores(fit.scores(None, "map", (-0.5, 2)), "new/scores.csv")
    run("score", "out/fit.lvm", "new.csv", "--out", "new", "--method", "wle")
    assert_scores(fit.scores(None, "wle"), "new/scores.csv")


@pytest.mark.parametrize(
    ("arguments", "make", "options"),
    [
        (["--published"], LVForest.published, {}),
        (
            ["--parameters", "items", "--anchors", "q1,q2", "--rmsea", 0.1, "--method", "map"],
            LVForest,
            {"parameters": "items", "anchors": ["q1", "q2"], "rmsea": 0.1, "method": "map"},
        ),
    ],
)
def test_forest_passes_on_its_options(run, survey, model, arguments, make, options):
    as_text(survey, "survey.csv")
    printed = run("forest", "survey.csv", *FOREST, *arguments, "--prior", "fixed")
    settings = make(model, ["age", "region"], seed=1, n_trees=3, min_leaf=300, **options)
    grown = settings.fit(survey)
    assert LVForest.load("out/forest.lvm").settings == grown.settings
    if grown.settings.method in ("eap", "map"):
        assert_scores(with_second_prior(grown, "fixed", "group"))
    else:
        assert_scores(grown.scores(prior="fixed"))
    assert "use the prior 'fixed'" in printed.out


def test_score_objects_to_covariates_coded_in_another_way(run, survey, model):
    LVForest(model, ["region"], n_trees=1).fit(survey).save("forest.lvm")
    as_text(survey.replace({"region": {"east": "East"}}), "some.csv")
    warning = run("score", "forest.lvm", "some.csv", "--out", "out").err.splitlines()[-1]
    assert warning.startswith("Warning: Covariate 'region'")
    assert "'East'" in warning
    as_text(survey.assign(region=survey["region"].factorize()[0]), "all.csv")
    with pytest.raises(SystemExit, match=r"Code it as \['east'"):
        run("score", "forest.lvm", "all.csv", "--out", "out")


def test_a_truncated_forest_ends_in_a_message(run, survey):
    whole = (Path(__file__).parents[1] / "saved/version1/forest.lvm").read_bytes()
    Path("forest.lvm").write_bytes(whole[:-40])
    as_text(survey, "survey.csv")
    with pytest.raises(SystemExit, match=r"Cannot load forest\.lvm\. It is truncated"):
        run("score", "forest.lvm", "survey.csv", "--out", "out")


def test_users_text_stays_text_in_spreadsheets(run, survey):
    survey.loc[:3, "person"] = ["=1+1", "-5", "+4917012345", "Zoë"]
    as_text(survey.rename(columns={"region": "@région"}), "survey.csv")
    printed = run("forest", "survey.csv", *MODEL, "--covariates", "@région", "--id", "person")
    assert written()["person"][:5].tolist() == ["'=1+1", "-5", "+4917012345", "Zoë", "00004"]
    assert "Warning: 1 ID(s) such as '=1+1'" in printed.err
    assert written("out/leaves.csv")["rule"].str.startswith("'@région").all()
    assert written()["f"].min() < 0
    assert Path("out/scores.csv").read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.parametrize("text", ["=A1", "+A1", "-1+A1", "@SUM(A1)", "\t=A1", " =A1", "'=A1"])
def test_formulas_get_an_apostrophe(text):
    assert inert(text) == f"'{text}"
    assert inert(f"a;{text}") == f"a;'{text}"


def test_the_input_is_never_replaced(run, survey):
    as_text(survey, "scores.csv")
    before = Path("scores.csv").read_bytes()
    with pytest.raises(SystemExit, match="would replace the input"):
        run("fit", "scores.csv", *MODEL[:-1], Path.cwd())
    assert Path("scores.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("trouble", "ending"), [(KeyboardInterrupt, 130), (OSError("Disk full"), "Error: Disk full")]
)
def test_a_stopped_run_leaves_earlier_results(run, survey, monkeypatch, capsys, trouble, ending):
    def stop(*_):
        raise trouble

    as_text(survey, "survey.csv")
    Path("out").mkdir()
    Path("out/scores.csv").write_text("earlier")
    monkeypatch.setattr(lv.Fit, "save", stop)
    with pytest.raises(SystemExit) as stopped:
        run("fit", "survey.csv", *MODEL)
    assert stopped.value.code == ending
    assert "Traceback" not in capsys.readouterr().err
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {
        "scores.csv": "earlier"
    }


def test_the_demo_leads_with_bias_and_says_why_no_subgroup_fits(run):
    printed = run("demo").out
    assert printed.index("Gaps, in trait SDs") < printed.index("The cause of the misfit is the")
    assert len(written("lvmodels-demo/scores.csv")) == 2800
    assert written("lvmodels-demo/subgroups.csv").empty


def test_help_imports_nothing_heavy():
    script = """
import sys
from lvmodels.cli import main
for command in ([], ["demo"], ["forest"], ["fit"], ["score"]):
    main([*command, "--help"])
sys.exit(", ".join({"numpy", "pandas", "numba", "jinja2"} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "--covariates" in done.stdout


def test_compiling_is_announced_only_when_the_cache_lacks_a_function(tmp_path):
    (tmp_path / "script.py").write_text("""
from lvmodels.arrays import kernel
from lvmodels.cli.notices import compile_notice
@kernel
def double(x):
    return 2 * x
with compile_notice():
    double(1), double(1.0)
""")
    command = [sys.executable, "script.py"]
    runs = [subprocess.run(command, cwd=tmp_path, capture_output=True, check=True) for _ in "12"]
    assert [done.stderr.count(b"Compiling") for done in runs] == [1, 0]
