"""SPSS, Stata, SAS and Parquet files, with their labels and measurement levels."""

from datetime import date
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

from lvmodels import read
from lvmodels.errors import DataError

SURVEY = pd.DataFrame(
    {
        "ID": [7, 99, 100000000001] * 20,
        "Q1": [1, 99, 5] * 20,
        "Q2": [2, 3, 4] * 20,
        "SIZE": [1.234, np.nan, 1.5] * 20,
        "TOWN": ["Ulm", None, "None"] * 20,
        "DAY": [date(2024, 2, 1), None, date(1960, 12, 31)] * 20,
    }
)
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, engine="openpyxl"),
    "parquet": pd.DataFrame.to_parquet,
    "sav": pyreadstat.write_sav,
    "dta": pyreadstat.write_dta,
    "sas7bdat": pyreadstat.write_sas7bdat,
    "xpt": pyreadstat.write_xport,
}
LABELS = {1: "never", 2: "sometimes", 3: "always", 9: "no answer"}


@pytest.fixture
def spss(tmp_path):
    def save(values, labels=None, measure="unknown", **options):
        pyreadstat.write_sav(
            pd.DataFrame({"x": values}),
            tmp_path / "survey.sav",
            variable_value_labels={"x": labels} if labels else None,
            variable_measure={"x": measure},
            **options,
        )
        return tmp_path / "survey.sav"

    return save


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_frame(tmp_path, suffix):
    WRITERS[suffix](SURVEY, tmp_path / f"survey.{suffix}")
    expected = SURVEY.assign(Q1=[1, np.nan, 5] * 20).astype({"ID": "str", "DAY": "datetime64[us]"})
    assert_frame_equal(read(tmp_path / f"survey.{suffix}", missing=[99], id="ID"), expected)


@pytest.mark.parametrize("suffix", [suffix for suffix in WRITERS if suffix != "csv"])
def test_truncated_and_misnamed_files_are_refused(tmp_path, suffix):
    path = tmp_path / f"survey.{suffix}"
    WRITERS[suffix](SURVEY, path)
    whole = path.read_bytes()
    for content in (whole[:30], whole[: len(whole) // 2 + 1], whole[:-101], b"a,b\n1,2\n" * 100):
        path.write_bytes(content)
        with pytest.raises(DataError, match=path.name):
            read(path)


@pytest.mark.parametrize("measure", ["nominal", "ordinal", "scale", "unknown"])
def test_labels_keep_the_order_and_record_of_their_codes(spss, measure):
    frame = read(spss([3, 1, 9, 2], LABELS, measure))
    assert frame["x"].tolist() == ["always", "never", "no answer", "sometimes"]
    assert frame["x"].cat.categories.tolist() == list(LABELS.values())
    assert frame["x"].cat.ordered == (measure == "ordinal")
    assert frame.attrs["codes"] == {"x": {label: code for code, label in LABELS.items()}}


@pytest.mark.parametrize(
    ("in_file", "declared"),
    [({"x": [9]}, []), ({"x": [{"lo": 8, "hi": 10}]}, []), (None, [9]), (None, ["No answer"])],
)
def test_missing_codes_leave_no_category(spss, in_file, declared):
    frame = read(spss([3, 1, 9], LABELS, missing_ranges=in_file), missing=declared)
    assert frame["x"].isna().tolist() == [False, False, True]
    assert frame.attrs["codes"]["x"] == {"never": 1, "always": 3}


def test_partly_labelled_variables_lose_no_values(spss):
    ends = {1: "low", 5: "high"}
    assert read(spss([1, 2, 3, 4, 5], ends, "scale"))["x"].tolist() == [1, 2, 3, 4, 5]
    frame = read(spss([5, 2, 3, 1], ends, "ordinal"))
    assert frame["x"].tolist() == ["high", "2", "3", "low"]
    assert frame.attrs["codes"]["x"] == {"low": 1, "2": 2, "3": 3, "high": 5}


def test_codes_that_share_a_label_stay_apart(spss):
    frame = read(spss([1, 2, 3], {1: "low", 2: "-", 3: "-"}))
    assert frame.attrs["codes"]["x"] == {"low": 1, "- (2)": 2, "- (3)": 3}


def test_unlabelled_variables_follow_their_measurement_level(spss):
    nominal = read(spss([2, 1], measure="nominal"))
    assert nominal["x"].dtype == pd.CategoricalDtype([1, 2])
    assert nominal.attrs["codes"] == {"x": {1: 1, 2: 2}}
    assert read(spss([2, 1], measure="ordinal"))["x"].cat.ordered
    assert read(spss([2.5, 1], measure="nominal"))["x"].dtype == "float64"


def test_text_marked_ordinal_is_not_ordered_alphabetically(spss):
    assert read(spss(["low", "high"], measure="ordinal"))["x"].dtype == "str"
    labelled = read(spss(["l", "h"], {"l": "low", "h": "high"}, "ordinal"))["x"]
    assert labelled.tolist() == ["low", "high"]
    assert not labelled.cat.ordered


def test_the_users_options_override_the_file(spss):
    path = spss([3, 1, 2], LABELS, "nominal")
    assert read(path, types={"x": "numeric"})["x"].tolist() == [3, 1, 2]
    assert read(path, types={"x": "ordinal"})["x"].cat.codes.tolist() == [2, 0, 1]
    for order in (["always", "sometimes", "never"], {"x": [3, 2, 1]}):
        reversed_scale = read(path, order=order)
        assert reversed_scale["x"].cat.codes.tolist() == [0, 2, 1]
        assert reversed_scale.attrs["codes"] == {}


def test_stata_labels_and_extended_missing_values_are_used(tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"x": [2, 1, "a"]}),
        tmp_path / "survey.dta",
        variable_value_labels={"x": {1: "no", 2: "yes", "a": "refused"}},
        missing_user_values={"x": ["a"]},
    )
    frame = read(tmp_path / "survey.dta")
    assert frame["x"].cat.codes.tolist() == [1, 0, -1]
    assert frame.attrs["codes"] == {"x": {"no": 1, "yes": 2}}
    (tmp_path / "cut.dta").write_bytes((tmp_path / "survey.dta").read_bytes()[:-40])
    with pytest.raises(DataError, match="cut off"):
        read(tmp_path / "cut.dta")


def test_sas_labels_come_from_the_catalog_beside_the_data(tmp_path, monkeypatch):
    path = tmp_path / "survey.sas7bdat"
    pyreadstat.write_sas7bdat(pd.DataFrame({"x": [3, 1]}), path, variable_format={"x": "OFTEN8."})
    (tmp_path / "formats.sas7bcat").write_bytes(b"damaged")
    with pytest.raises(DataError, match=r"formats\.sas7bcat"):
        read(path)
    # Only SAS can write a catalog.
    catalog = SimpleNamespace(value_labels={"OFTEN.": LABELS})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda _: (None, catalog))
    assert read(path)["x"].tolist() == ["always", "never"]


def test_parquet_storage_types_become_plain_ones(tmp_path):
    stored = pd.DataFrame(
        {
            "level": pd.Categorical(["low", "skip"], ["low", "high", "skip"], ordered=True),
            "region": pd.Categorical([4, 2]),
            "count": pd.array([1, None], "Int8"),
            "flag": [True, None],
            "price": [Decimal("1.5"), None],
            "when": pd.to_datetime(["2024-01-01T01:00+01:00", None]),
            "tags": [["a"], ["b", "c"]],
        },
        index=pd.Index([2**53 + 1, 5], name="person"),
    )
    stored.to_parquet(tmp_path / "survey.parquet")
    frame = read(tmp_path / "survey.parquet", missing=["skip"], id="person")
    assert frame["person"].tolist() == ["9007199254740993", "5"]
    assert frame["level"].dtype == pd.CategoricalDtype(["low", "high"], ordered=True)
    assert frame["region"].dtype == pd.CategoricalDtype([2, 4])
    assert frame["when"][0] == pd.Timestamp(2024, 1, 1)
    np.testing.assert_array_equal(frame[["count", "flag", "price"]], [[1, 1, 1.5], [np.nan] * 3])
