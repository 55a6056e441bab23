"""Nothing that belongs to one person gets into a saved forest or its report."""

import json
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import lvmodels as lv
from forest import LVForest
from forest.trees.anonymity import RARE, Tally

MODEL = lv.Model("f =~ y0 + y1 + y2 + y3")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(3), 900
    rows = np.arange(n)
    people = pd.DataFrame(
        {
            "town": np.where(rows < 200, [f"hamlet{i}x" for i in rows], rng.choice(["a", "b"], n)),
            "email": [f"person{i % 150}@mail" for i in rows],
            "income": rng.choice(np.arange(10_001, 9_000_000, 10), n, replace=False),
            "children": np.where(rows == 7, 13579, rows % 3),
        }
    )
    answers = pd.DataFrame(rng.normal(size=(n, 1)) + rng.normal(size=(n, 4))).add_prefix("y")
    answers["y1"] += 1.5 * (people["town"] == "a")
    answers["y2"] += 1.5 * (people["income"] > 4e6)
    answers["y3"] = (1000 * answers["y3"]).round() * 10 + 50_003
    return answers.join(people)


@pytest.fixture(scope="module")
def grown(data):
    forest = LVForest(MODEL, ["town", "email", "income", "children"], n_trees=20, seed=1)
    with pytest.warns(UserWarning, match="100% .* 'email' .* If it is an ID"):
        return forest.fit(data)


def test_a_saved_forest_names_nobody_and_scores_alike(grown, data, tmp_path):
    assert set(grown.splits["covariate"]) == {"town", "income"}
    grown.save(tmp_path / "forest.lvm")
    grown.report(tmp_path / "report.html")
    written = []
    with ZipFile(tmp_path / "forest.lvm") as file:
        content = b"".join(map(file.read, file.namelist()))
        for name in ("forest.json", "model.json"):
            json.loads(file.read(name), parse_float=written.append, parse_int=written.append)
    for secret in (b"hamlet", b"@mail"):
        assert secret not in content + (tmp_path / "report.html").read_bytes()
    loaded = LVForest.load(tmp_path / "forest.lvm")
    numbers = {*map(float, written)} | {split.cut.left.high for split in loaded.trees.splits}
    assert numbers.isdisjoint([13579, *data[["y0", "y1", "y2", "y3", "income"]].to_numpy().flat])
    assert_frame_equal(loaded.scores(data), grown.scores(), check_exact=True)


def test_new_levels_join_the_rare_ones_but_other_codes_are_refused(grown, data, recwarn):
    renamed = data.assign(town=data["town"].str.replace("hamlet", "village"))
    assert_frame_equal(grown.scores(renamed), grown.scores())
    assert not recwarn.list and grown.space.covariates[0].labels == ["a", "b", RARE]
    with pytest.raises(lv.DataError, match=r"Code it as \['a', 'b'\]"):
        grown.scores(data.assign(town=data["town"].str.upper()))


def test_a_long_list_of_levels_that_no_tree_uses_is_not_saved(data, tmp_path):
    data = data.assign(school=[f"school{i % 30}x" for i in range(len(data))])
    grown = LVForest(MODEL, ["school"], n_trees=2, seed=1, min_leaf=500).fit(data)
    grown.save(tmp_path / "forest.lvm")
    loaded = LVForest.load(tmp_path / "forest.lvm")
    assert loaded.space.covariates[0].labels == [RARE]
    assert_frame_equal(loaded.scores(data), grown.scores(), check_exact=True)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=2, unique=True).map(sorted),
    st.sampled_from([1, 50]),
    st.sampled_from([1, 86400]),
)
def test_a_bound_divides_people_as_their_ranks_do(values, count, unit):
    bound = Tally(np.array(values), np.full(2, count), unit).bound_after(0)
    assert values[0] <= bound < values[1]
