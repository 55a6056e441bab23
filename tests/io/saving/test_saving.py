"""Saved fits, posteriors and forests."""

import json
import subprocess
import sys
from datetime import date
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal, assert_series_equal

import lvmodels as lv
from forest import LVForest, LVTree
from lvmodels.io.saving.archive import Archive

SAVED = Path(__file__).parents[2] / "saved"
WORDS = ["nie", "später", "immer"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.lvm"


def rewritten(path, changes):
    """Apply a function to the bytes of some members."""
    with ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    with ZipFile(path, "w") as file:
        for name, content in members.items():
            file.writestr(name, changes.get(name, bytes)(content))


def assert_same_fit(loaded, fit, data):
    assert loaded.model == fit.model
    assert loaded.status == fit.status
    assert_series_equal(loaded.measures, fit.measures, check_exact=True)
    for table in ("parameters", "covariance", "residuals"):
        assert_frame_equal(getattr(loaded, table), getattr(fit, table), check_exact=True)
    how = {"within_group": True} if fit.problem.unlinked else {"prior": "group"}
    assert_frame_equal(loaded.scores(data, **how), fit.scores(data, **how), check_exact=True)
    assert loaded.summary().split("Parameters")[1] == fit.summary().split("Parameters")[1]


GROUPS = {
    "text": lambda d: d["region"],
    "int": lambda d: (d["age"] > 40) * 5,
    "float": lambda d: (d["age"] > 40) + 0.5,
    "bool": lambda d: d["age"] > 40,
    "mixed": lambda d: d["region"].astype(object).replace("east", 7),
    "numeric categories": lambda d: pd.Categorical((d["age"] > 40) * 1, [1, 0], ordered=True),
    "timestamp": lambda d: pd.to_datetime(np.where(d["age"] > 40, "2020-01-01", "2021-06-01")),
    "date": lambda d: np.where(d["age"] > 40, date(2020, 1, 1), date(2021, 6, 1)),
    "interval": lambda d: pd.cut(d["age"], [0, 40, np.inf]),
}


@pytest.mark.parametrize("labels", GROUPS)
def test_groups_keep_their_labels(survey, model, path, labels):
    data = survey.assign(g=GROUPS[labels])
    fit = model.replace(group="g", group_partial=["q3"]).fit(data)
    fit.save(path, include_data=True)
    loaded = lv.load(path)
    assert_same_fit(loaded, fit, data)
    assert_frame_equal(loaded.problem.data, data[[*model.items, "g"]])
    assert loaded.summary() == fit.summary()


@pytest.mark.parametrize(
    ("options", "estimation"),
    [
        ({"ordered": False, "std_lv": True}, {"weights": "age", "cluster": "school"}),
        ({"ordered": ["q1", "q2"], "link": "logit"}, {}),
        ({}, {"estimator": "wlsmv"}),
        ({}, {"priors": {"loadings": (1, 0.3), "q1|t1": (0, 2)}}),
        ({"group": "region", "reference": "west", "group_equal": []}, {}),
        ({"syntax": "f =~ q1 + a*q2 + a*q3 + start(1)*q4"}, {}),
        ({"syntax": "f =~ q1 + q2 + q4", "ordered": False}, {}),
    ],
)
def test_a_fit_without_rows_gives_its_tables_and_scores(survey, model, path, options, estimation):
    data = survey.assign(school=np.arange(len(survey)) % 60)
    fit = model.replace(**options).fit(data, **estimation)
    fit.save(path)
    loaded = lv.load(path)
    assert_same_fit(loaded, fit, data)
    with pytest.raises(lv.DataError, match=r"scores\(data\)"):
        loaded.scores()
    loaded.report(path.with_suffix(".html"))
    loaded.save(path)
    assert_same_fit(lv.load(path), fit, data)
    with pytest.raises(lv.DataError, match="without the respondents' rows"):
        loaded.save(path, include_data=True)

    fit.save(path, include_data=True)
    assert_frame_equal(lv.load(path).contributions(), fit.contributions(), atol=1e-6)


def test_words_value_labels_and_the_index_survive(survey, model, path):
    data = survey.set_index(["region", "person"])
    for item in ("q1", "q2"):
        data[item] = pd.Categorical.from_codes(data[item].fillna(0).astype(int) - 1, WORDS, True)
    data["q2"] = data["q2"].cat.as_unordered()
    data.attrs["codes"] = {"q2": dict(zip(WORDS, [1, 2, 3], strict=True)), "other": {"secret": 1}}
    fit = model.fit(data)
    fit.save(path, include_data=True)
    assert_frame_equal(lv.load(path).scores(), fit.scores())
    assert list(lv.load(path).problem.data.attrs["codes"]) == ["q2"]


def test_an_item_that_one_group_was_never_asked_survives(survey, model, path):
    survey.loc[survey["region"] == "east", "q3"] = np.nan
    fit = model.replace(group="region").fit(survey)
    fit.save(path)
    assert_same_fit(lv.load(path), fit, survey)


def test_the_order_of_the_estimates_is_the_files_own(survey, model, path):
    fit = model.fit(survey)
    fit.save(path)
    with ZipFile(path) as file:
        old = Archive(file)
        members = {name: old[name] for name in file.namelist()}
    for row in members["model.json"]["parameters"]:
        if "column" in row:
            row["column"] = len(fit.theta) - 1 - row["column"]
    members["estimates.npy"] = fit.theta[::-1]
    members["covariance.npy"] = members["covariance.npy"][::-1, ::-1]
    with ZipFile(path, "w") as file:
        for name, value in members.items():
            Archive(file)[name] = value
    assert_frame_equal(lv.load(path).parameters, fit.parameters)
    assert_frame_equal(lv.load(path).scores(survey), fit.scores())


def test_a_posterior_keeps_nothing_of_any_person_unless_asked(survey, model, path):
    data = survey.set_index("person")
    fit = model.fit(data)
    draws = np.random.default_rng(0).multivariate_normal(fit.theta, fit.covariance, (2, 10))
    sample, people = ("chain", "draw"), {"person": data.index}
    by_person = ((*sample, "person"), np.ones((2, 10, len(data))))
    groups = {
        "posterior": xr.Dataset({"loadings": ((*sample, "loading"), draws[..., :3])}),
        "sample_stats": xr.Dataset({"diverging": (sample, np.eye(2, 10, dtype=bool))}),
        "log_likelihood": xr.Dataset({"answers": by_person}, people),
        "observed_data": xr.Dataset({"answers": (("person", "item"), data[["q1"]])}, people),
    }
    groups["posterior"] = groups["posterior"].assign(own=by_person).assign_coords(people)
    post = lv.Posterior(model, fit.problem, draws, fit.group_sizes, xr.DataTree.from_dict(groups))

    post.save(path)
    loaded = lv.load(path)
    assert loaded.scores(data).identical(post.scores())
    assert_frame_equal(loaded.parameters, post.parameters)
    assert loaded.divergences == 2
    assert list(loaded.idata.children) == ["posterior", "sample_stats"]
    assert list(loaded.idata["posterior"].variables) == ["loadings"]

    post.save(path, include_data=True)
    assert lv.load(path).idata.equals(post.idata)
    assert lv.load(path).scores().identical(post.scores())


FORESTS = {
    "default": (LVForest, {"n_trees": 20}, {}),
    "published": (LVForest.published, {"n_trees": 10, "subsample": 0.8}, {}),
    "tree": (LVTree, {"parameters": ["q3", "q4"], "anchors": ["q1", "q2"]}, {}),
    "unsplit": (LVForest, {"n_trees": 2, "min_leaf": 800}, {}),
    "design": (
        LVForest,
        {"n_trees": 3, "priors": {"loadings": (1, 1)}},
        {"weights": "weight", "cluster": "school"},
    ),
}


@pytest.mark.parametrize("case", FORESTS)
def test_a_forest_gives_the_same_tables_and_scores(survey, model, path, case):
    rows = np.arange(len(survey))
    data = survey.assign(
        born=(pd.Timestamp("2020-01-01") - pd.to_timedelta(survey["age"] * 365, "D")).mask(
            rows % 9 == 0
        ),
        band=pd.cut(survey["age"], 4),
        east=survey["region"] == "east",
        region=survey["region"].mask(rows % 7 == 0),
        weight=1 + rows % 3,
        school=rows % 300,
    )
    make, options, estimation = FORESTS[case]
    covariates, options = ["born", "band", "east", "region"], {"min_leaf": 120} | options
    grown = make(model, covariates, seed=1, **options).fit(data, **estimation)
    assert grown.splits.empty == (case == "unsplit")
    grown.save(path)
    loaded = LVForest.load(path)
    assert loaded.settings == grown.settings
    assert_frame_equal(loaded.scores(data), grown.scores(), check_exact=True)
    for table in ("subgroups", "leaves", "splits", "importance", "drivers"):
        assert_frame_equal(getattr(loaded, table), getattr(grown, table), check_exact=True)
    assert loaded.summary().split("Single model")[1] == grown.summary().split("Single model")[1]
    loaded.report(path.with_suffix(".html"))
    with pytest.raises(lv.DataError, match=r"scores\(data\)"):
        loaded.scores()

    grown.save(path, include_data=True)
    loaded = LVForest.load(path)
    assert_frame_equal(loaded.scores(), grown.scores(), check_exact=True)
    assert set(loaded.root.problem.data) == {*model.items, *covariates, *estimation.values()}


def test_a_file_grows_neither_with_the_people_nor_much_with_the_trees(survey, model, path):
    sizes = []
    for copies in (1, 20):
        model.fit(pd.concat([survey] * copies)).save(path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < sizes[0] + 100
    LVForest(model, ["age", "region"], n_trees=10_000, seed=1).fit(survey).save(path)
    assert path.stat().st_size < 200_000
    assert LVForest.load(path).leaves["n_trees"].sum() >= 10_000


def test_a_new_process_gives_the_same_scores(survey, model, tmp_path):
    grown = LVForest(model, ["age", "region"], n_trees=10, seed=1).fit(survey)
    grown.save(tmp_path / "forest.lvm")
    survey.to_csv(tmp_path / "survey.csv", index=False)
    command = "from lvmodels.cli import main; main('score forest.lvm survey.csv --out .'.split())"
    done = subprocess.run([sys.executable, "-c", command], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    scores = pd.read_csv(tmp_path / "scores.csv").drop(columns="row")
    assert_frame_equal(
        scores.filter(regex="^(?!.*_pooled)"), grown.scores(), rtol=1e-12, atol=1e-12
    )


@pytest.mark.parametrize(
    ("version", "kind"), sorted((file.parent.name, file.stem) for file in SAVED.glob("*/*.lvm"))
)
def test_files_of_every_format_version_still_give_their_scores(run, version, kind):
    folder = SAVED / version
    prior = "group" if kind == "forest" else "fixed"
    run("score", folder / f"{kind}.lvm", folder / "people.csv", "--out", ".", "--prior", prior)
    expected = pd.read_csv(folder / f"{kind}.csv")
    assert_frame_equal(pd.read_csv("scores.csv")[expected.columns], expected, atol=1e-4)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.floats(0, 0.9999), st.booleans())
def test_a_damaged_file_is_refused_or_unharmed(tmp_path_factory, share, cut):
    whole, path = SAVED / "version1" / "forest.lvm", tmp_path_factory.getbasetemp() / "damaged.lvm"
    content = bytearray(whole.read_bytes())
    at = int(share * len(content))
    content[at] ^= 0xFF
    path.write_bytes(content[:at] if cut else content)
    try:
        loaded = LVForest.load(path)
    except lv.DataError as error:
        assert "damaged.lvm" in str(error)
    else:
        assert not cut
        assert loaded.summary() == LVForest.load(whole).summary()


def test_other_files_are_refused_with_the_reason(survey, path):
    with pytest.raises(lv.DataError, match=r"LVForest\.load"):
        lv.load(SAVED / "version1" / "forest.lvm")
    with pytest.raises(lv.DataError, match=r"lvmodels\.load"):
        LVForest.load(SAVED / "version1" / "fit.lvm")
    with pytest.raises(lv.DataError, match="No such file"):
        lv.load(path)
    for write in (survey.to_csv, survey.to_pickle, lambda p: ZipFile(p, "w").close()):
        write(path)
        with pytest.raises(lv.DataError, match="not a fit, posterior or forest"):
            lv.load(path)
    path.write_bytes((SAVED / "version1" / "fit.lvm").read_bytes())
    rewritten(path, {"manifest.json": lambda text: json.dumps(json.loads(text) | {"version": 99})})
    with pytest.raises(lv.DataError, match=r"version 99.*Upgrade"):
        lv.load(path)


def test_a_failed_save_leaves_the_earlier_file(survey, model, path):
    path.write_text("earlier")
    fit = model.fit(survey.rename(index=lambda _: frozenset()))
    with pytest.raises(lv.DataError, match="frozenset"):
        fit.save(path, include_data=True)
    assert path.read_text() == "earlier"
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(lv.DataError, match="no folder"):
        fit.save(path.parent / "absent" / "fit.lvm")
