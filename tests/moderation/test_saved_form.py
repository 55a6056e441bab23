import json
from zipfile import ZipFile

import numpy as np
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import lvmodels as lv
from lvmodels.moderation import directions


@pytest.fixture
def path(moderated, tmp_path):
    moderated.save(tmp_path / "moderated.lvm")
    return tmp_path / "moderated.lvm"


def test_a_file_opens_whole_whatever_the_defaults_have_become(moderated, messy, path, monkeypatch):
    monkeypatch.setattr(directions, "_MOST_WITH_SINGLE_GAPS", 0)
    loaded = lv.load(path)
    assert_frame_equal(loaded.effects, moderated.effects)
    assert_frame_equal(loaded.bias().items, moderated.bias().items)
    assert_frame_equal(loaded.bias().gaps, moderated.bias().gaps)
    assert_series_equal(loaded.loglik(messy), moderated.loglik())
    for prior in ("group", "pooled"):
        assert_frame_equal(loaded.scores(messy, prior), moderated.scores(prior=prior))


def test_rows_are_saved_only_when_asked(moderated, path):
    with pytest.raises(lv.DataError, match="include_data=True"):
        lv.load(path).scores()
    moderated.save(path, include_data=True)
    assert_frame_equal(lv.load(path).scores(), moderated.scores())


def test_a_file_holds_no_rare_level_and_no_one_persons_number(messy, path):
    with ZipFile(path) as file:
        text = b"".join(map(file.read, file.namelist()))
        terms = json.loads(file.read("moderation/model.json"))["terms"]
    assert b"Pitcairn" not in text and b"Tristan" not in text
    assert len(terms[2]["knots"]) > 30 and not np.isin(terms[2]["knots"], messy["income"]).any()
