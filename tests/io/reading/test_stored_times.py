"""Dates and durations in files that store them as numbers."""

from datetime import timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from lvmodels import read
from lvmodels.data.text.unread import refuse_unread_text
from lvmodels.errors import DataError

WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}


@pytest.fixture
def stored(tmp_path):
    def save(suffix, display, numbers):
        frame = pd.DataFrame({"Q": 1.0, "X": np.array(numbers, float)})
        WRITERS[suffix](frame, tmp_path / f"survey.{suffix}", variable_format={"X": display})
        return tmp_path / f"survey.{suffix}"

    return save


@pytest.mark.parametrize(
    ("suffix", "display", "number", "date"),
    [
        ("dta", "%tdDD/NN/CCYY", 22_000, "2020-03-26"),
        ("dta", "%-td", -1, "1959-12-31"),
        ("dta", "%dM_d,_CY", 22_000, "2020-03-26"),
        ("dta", "%tcDDmonCCYY_HH:MM:SS", 1.9e12, "2020-03-16 17:46:40"),
        ("dta", "%tw", 53, "1961-01-08"),
        ("dta", "%tmMon_CCYY", 722, "2020-03-01"),
        ("dta", "%tq", -1, "1959-10-01"),
        ("sav", "EDATE10", 13_804_560_000, "2020-03-26"),
        ("sav", "DATETIME23.2", 13_804_560_001.25, "2020-03-26 00:00:01.25"),
        ("xpt", "YYMMDD10.", 22_000, "2020-03-26"),
        ("xpt", "DATETIME20.", 1.9e9, "2020-03-16 17:46:40"),
    ],
)
def test_a_display_format_makes_a_number_a_date(stored, suffix, display, number, date):
    dates = read(stored(suffix, display, [number, np.nan]))["X"]
    assert dates.dtype == "datetime64[us]"
    assert dates.tolist() == [pd.Timestamp(date), pd.NaT]


@pytest.mark.parametrize(
    ("suffix", "display", "unit"),
    [("sav", "TIME8", 1), ("sav", "DTIME11", 1), ("xpt", "TIME8.", 1), ("dta", "%tcHH:MM", 1000)],
)
def test_durations_are_seconds_however_long(stored, suffix, display, unit):
    frame = read(stored(suffix, display, [600 * unit, 200_000 * unit]))
    assert frame["X"].tolist() == [600, 200_000]


def test_durations_in_workbooks_and_parquet_are_seconds_too(tmp_path):
    times = [timedelta(seconds=600), timedelta(seconds=200_000)]
    pd.DataFrame({"took": times}).to_parquet(tmp_path / "survey.parquet")
    book = openpyxl.Workbook()
    for cell in ["took", *times]:
        book.active.append([cell])
    book.save(tmp_path / "survey.xlsx")
    for name in ("survey.parquet", "survey.xlsx"):
        assert read(tmp_path / name)["took"].tolist() == [600, 200_000]


def test_an_impossible_date_stops_only_those_who_use_its_column(stored):
    path = stored("sav", "DATETIME20", [1.3e10, 6.3e12, 1.31e10])
    frame = read(path)
    assert frame["Q"].tolist() == [1, 1, 1]
    with pytest.raises(DataError, match="'6300000000000' is not a date"):
        refuse_unread_text(frame["X"])
    assert read(path, missing=[6.3e12])["X"].dt.year.fillna(0).tolist() == [1994, 0, 1997]


def test_a_date_beyond_the_calendar_does_not_cost_a_parquet_file(tmp_path):
    days = pa.array([0, 2_000_000_000], pa.date32())
    pq.write_table(pa.table({"q": [1, 2], "day": days}), tmp_path / "survey.parquet")
    assert read(tmp_path / "survey.parquet")["q"].tolist() == [1, 2]
