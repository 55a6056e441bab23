"""What R and Mplus write: text with spaces or row names, .rds and .RData."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from lvmodels import read
from lvmodels.errors import DataError

FOLDER = Path(__file__).parent / "r"
EXPECTED = pd.DataFrame({"q1": [4, np.nan], "w": [1.5, 0.25], "said": ['a "b", c', "d"]})


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("missing", ["NA", ""])
@pytest.mark.parametrize("sep", " \t;")
def test_write_table_comes_back_without_its_row_numbers(saved, sep, missing, decimal):
    rows = [
        ['"q1"', '"w"', '"said"'],
        ['"1"', "4", f"1{decimal}5", r'"a \"b\", c"'],
        ['"2"', missing, f"0{decimal}25", '"d"'],
    ]
    assert_frame_equal(read(saved("\n".join(map(sep.join, rows)), "r.txt")), EXPECTED)


@pytest.mark.parametrize("sep", " \t,")
def test_an_empty_last_column_moves_no_other(saved, sep):
    frame = read(saved('"q1" "note"\n"1" 5 \n"2" 3 \n'.replace(" ", sep)))
    assert_frame_equal(frame, pd.DataFrame({"q1": [5, 3], "note": np.nan}))


def test_row_names_that_say_something_come_last(saved):
    frame = read(saved("q1 q2\nAnn 1 2\nBob 3 4\n"))
    assert list(frame.to_dict("list").items()) == [
        ("q1", [1, 3]),
        ("q2", [2, 4]),
        ("row.names", ["Ann", "Bob"]),
    ]


@pytest.mark.parametrize("text", ["q1\tq2\n1\t5\t\n2\t5\t\n", "q1,q2\n1,5,3\n2,5,4\n"])
def test_a_first_cell_that_may_be_a_row_name_is_asked_about(saved, text):
    with pytest.raises(DataError, match="'1' may be a row name"):
        read(saved(text))
    assert read(saved(text), header=1, names=["row", "q1", "q2"])["q1"].tolist() == [5, 5]


def ending_empty(header, firsts, sep, quote=""):
    rows = [[f"{quote}{first}{quote}", "53"[at % 2], "2", ""] for at, first in enumerate(firsts)]
    return "\n".join(map(sep.join, [[f"{quote}{name}{quote}" for name in header], *rows]))


PEOPLE = ["Ann", "Bob", "Cy", "Di"]


@pytest.mark.parametrize("sep", " \t,;")
@pytest.mark.parametrize(
    ("firsts", "quote"), [(range(1, 5), ""), (range(2, 30, 3), ""), (PEOPLE, ""), (PEOPLE, '"')]
)
def test_row_names_before_an_empty_last_column_are_asked_about(saved, sep, firsts, quote):
    path = saved(ending_empty(["q1", "q2", "note"], firsts, sep, quote))
    with pytest.raises(DataError, match=r"Line 2 .* row name .*names=.*header=1 alone"):
        read(path)
    assert set(read(path, header=1, names=["row", "q1", "q2", "note"])["q1"]) == {3, 5}
    assert read(path, header=1)["q1"].tolist() == list(firsts)


def test_row_numbers_before_the_tables_own_identifier_are_asked_about(saved):
    with pytest.raises(DataError, match="may be a row name"):
        read(saved("id,q1,note\n" + "".join(f"{n},P{n + 10},5,\n" for n in range(1, 6))))


@pytest.mark.parametrize("sep", " \t,;")
@pytest.mark.parametrize(
    ("name", "firsts"),
    [
        *((name, range(1, 9)) for name in ["id", "Nr.", "CaseNo", "respondent", "lfdn"]),
        ("name", PEOPLE),
        ("age", [31, 25, 47, 52]),
        ("weight", [0.5, 1.5, 2.5, 3.5]),
    ],
)
def test_a_spare_delimiter_after_each_row_moves_nothing(saved, sep, name, firsts):
    assert read(saved(ending_empty([name, "a", "b"], firsts, sep)))[name].tolist() == list(firsts)


def test_mplus_columns_are_aligned_by_spaces_and_missing_where_starred(saved):
    path = saved("     6.000     5.000  \r\n    -3.250         *\r\n", "mplus.dat")
    expected = pd.DataFrame({"y1": [6, -3.25], "y2": [5, np.nan]})
    assert_frame_equal(read(path, names=["y1", "y2"]), expected)


@pytest.mark.parametrize("text", ["answer\nvery good\nnot bad\n", "my answer\nvery good\nbad\n"])
def test_spaces_within_a_single_column_do_not_split_it(saved, text):
    assert read(saved(text)).shape == (2, 1)


def test_a_backslash_at_the_end_of_a_cell_escapes_nothing(saved):
    assert read(saved('"a","b"\n"C:\\data\\",1\n'))["a"].tolist() == ["C:\\data\\"]


def test_a_data_frame_keeps_its_types_levels_and_labels():
    def dates(*days):
        return pd.to_datetime(days).as_unit("us")

    expected = {
        "count": [1, np.nan, 3],
        "often": pd.Categorical(["often", "never", None], ["never", "sometimes", "often"], True),
        "sex": pd.Categorical(["m", "f", "m"], ["m", "f"]),
        "town": ["Köln", None, "Ulm"],
        "agrees": [1, np.nan, 0],
        "day": dates("2024-03-02", None, "1960-01-01"),
        "start": dates("2024-03-02 09:00", None, None),
        "took": [3600, 90_000, np.nan],
        "end": dates("2024-03-02 11:30", None, None),
        "z": [-1, 0, 1],
        "mood": pd.Categorical(["high", None, "low"], ["low", "high"]),
        "row.names": ["Ann", "Bob", "Cy"],
    }
    frame = read(FOLDER / "survey.rds")
    assert_frame_equal(frame, pd.DataFrame(expected))
    assert frame.attrs["codes"] == {"mood": {"low": 1, "high": 2}}


def test_a_workspace_gives_its_only_data_frame_or_the_chosen_table():
    assert read(FOLDER / "one.RData").to_dict("list") == {"a": [1, 2]}
    items = pd.DataFrame({"q1": [1, np.nan], "q2": [0, 1]})
    assert_frame_equal(read(FOLDER / "one.RData", sheet="items"), items)
    assert read(FOLDER / "two.rda", sheet="second")["a"].tolist() == [3, 4]
    with pytest.raises(DataError, match=r"'first', 'second'.*sheet="):
        read(FOLDER / "two.rda")


def test_text_that_r_did_not_mark_takes_the_given_encoding():
    with pytest.raises(DataError, match="encoding="):
        read(FOLDER / "cp1251.rds")
    assert read(FOLDER / "cp1251.rds", encoding="cp1251")["town"].tolist() == ["Омск"]


def test_a_cut_off_or_misnamed_file_is_refused(saved):
    for content in ((FOLDER / "survey.rds").read_bytes()[:-40], b"a,b\n1,2\n"):
        with pytest.raises(DataError, match=r"damaged or not a \.rds"):
            read(saved(content, "survey.rds"))
