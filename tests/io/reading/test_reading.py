"""Text files and workbooks, as people and survey tools save them."""

from importlib.resources import files

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from lvmodels import read
from lvmodels.errors import DataError

CLEAN = "q1,q 2,Größe,Ort\n1,5,1.75,Köln\n2,,1.6,Zürich\n3,4,1.825,Köln\n"
EXPECTED = pd.DataFrame(
    {
        "q1": [1, 2, 3],
        "q 2": [5, np.nan, 4],
        "Größe": [1.75, 1.6, 1.825],
        "Ort": ["Köln", "Zürich", "Köln"],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
NAMES, BODY = CLEAN.split("\n", 1)
QUESTIONS = '"How are\nyou?",And now?,Height,Town\n'
IMPORT_IDS = ",".join(['"{""ImportId"":""QID1""}"'] * 4) + "\n"

SAVINGS = {
    "clean": CLEAN.encode(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "German Excel": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "decomposed accents": CLEAN.replace("ö", "o\u0308").encode(),
    "sep line": f"sep=;\n{EUROPEAN}".encode(),
    "title": f"Survey, wave 1\nN,3\n\n{CLEAN}".encode(),
    "padded title": f"Survey;;;\nExported;2024;;\n;;;\n{EUROPEAN}".encode(),
    "groups above the names": f"Items,,Body,Place\n{CLEAN}".encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n").encode(),
    "stray spaces": CLEAN.replace(",", " , ").encode(),
    "trailing delimiters": CLEAN.replace("\n", ",\n").encode(),
    "trailing delimiters in the data": (NAMES + "\n" + BODY.replace("\n", ",\n")).encode(),
    "R's missing values": CLEAN.replace(",,", ",NA,").encode(),
    "Qualtrics": f"{NAMES}\n{QUESTIONS}{IMPORT_IDS}{BODY}".encode(),
}


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "survey.xlsx")
        return tmp_path / "survey.xlsx"

    return save


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_ordinary_saving_gives_the_same_frame(saved, saving):
    assert_frame_equal(read(saved(SAVINGS[saving])), EXPECTED)


@pytest.mark.parametrize("name", ["bfi", "HolzingerSwineford1939", "LSAT7", "VerbalAggression"])
def test_clean_files_are_read_as_pandas_reads_them(name):
    path = files("lvmodels") / "datasets" / f"{name}.csv"
    assert_frame_equal(read(path), pd.read_csv(path))


def test_a_header_with_an_unnamed_column_is_not_taken_for_a_title(saved):
    frame = read(saved(",q1,q2\nAnn,yes,no\nBob,yes,yes\nCy,no,no\n"))
    assert list(frame) == ["column 1", "q1", "q2"]
    assert len(frame) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b, a\n1,2,3\n", "named 'a' in line 1"),
        ("a,b,c\n1,2,3\n\n1,2\n1,2,3\n", "Line 4 should have 3 cells but has 2"),
        ("a,b,c\n1,2,3\n1,2,5,\n1,2,3\n", "Line 3 should have 3 cells but has 4"),
        ("a,b,c\n1,2,3,4\n1,2,3,4\n", "Line 2 should have 3 cells but has 4"),
        ("a,b,c\n" + "1,2,3\n" * 700 + "1,2", "Line 702 should have 3 cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "Line 2 has an unclosed"),
        ("1,2,3\n2,3,4\n", "Line 1 holds numbers"),
        ("who,a,b\nx,1,2\ny,2,3\nTotal,3,5\n", "'Total'"),
        (f"{NAMES}\n{QUESTIONS}{BODY}", r"header=\[1, 2\]"),
        ("a,b\n", "no rows"),
        ("", "empty"),
        (" \n,,\n", "empty"),
        (bytes(range(256)) * 9, "not text"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_malformed_file_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(DataError, match=rf"survey\.csv.*{message}"):
        read(saved(content))


def test_header_settles_which_lines_are_not_data(saved):
    assert_frame_equal(read(saved(f"{NAMES}\n{QUESTIONS}{BODY}"), header=[1, 2]), EXPECTED)
    assert list(read(saved("1,2,3\n2,3,4\n"), header=1)) == ["1", "2", "3"]


def test_absent_and_unknown_files_are_refused(saved, tmp_path):
    for path, message in [
        (tmp_path / "absent.csv", "No such file"),
        (tmp_path, "Cannot read"),
        (saved("a,b", "survey.docx"), r"must end in one of \.csv"),
    ]:
        with pytest.raises(DataError, match=message):
            read(path)


def test_a_sheet_with_title_and_offset_gives_the_same_frame(workbook):
    rows = [[None, *line.split(",")] for line in CLEAN.splitlines()]
    rows[1] = [None, 1, 5, 1.75, "Köln"]  # numbers and numbers stored as text, mixed
    path = workbook(notes=[["Read me"]], data=[["Survey"], [], *rows])
    assert_frame_equal(read(path), EXPECTED)
    assert_frame_equal(read(path, header=3), EXPECTED)


def test_qualtrics_workbooks_lose_their_question_row(workbook):
    path = workbook(data=[["ResponseId", "Q1"], ["Response ID", "How are you?"], ["R_1", 4]])
    assert read(path).to_dict("list") == {"ResponseId": ["R_1"], "Q1": [4]}


def test_a_choice_between_sheets_is_left_to_the_user(workbook, saved):
    path = workbook(first=[["a", "b"], [1, 2]], second=[["a", "b"], [3, 4]])
    assert read(path, sheet="second")["a"].tolist() == [3]
    for sheet in (None, "third"):
        with pytest.raises(DataError, match="'first', 'second'"):
            read(path, sheet=sheet)
    with pytest.raises(DataError, match="sheet does not apply"):
        read(saved(CLEAN), sheet="first")


def test_decimal_commas_in_text_cells_leave_true_numbers_alone(workbook):
    path = workbook(data=[["q1", "q2", "q3"], ["0,5", "1.234", 1.234], [1.5, "950", 950]])
    assert read(path).to_dict("list") == {"q1": [0.5, 1.5], "q2": [1234, 950], "q3": [1.234, 950]}


def test_ticked_boxes_in_text_cells_leave_true_numbers_alone(workbook):
    columns = {"boxes": ["1,2", "2,4"], "weight": [1.234, 2.125], "mean": [1.2, 2.4]}
    path = workbook(data=[list(columns), *zip(*columns.values(), strict=True)])
    assert read(path).to_dict("list") == columns


def test_a_failed_formula_is_not_taken_for_a_missing_answer(workbook):
    path = workbook(data=[["a", "b"], [1, 2], ["#DIV/0!", "#N/A"]])
    assert read(path)["b"].isna().tolist() == [False, True]
    with pytest.raises(DataError, match="#DIV/0!"):
        read(path, types={"a": "numeric"})


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    rows=st.lists(
        st.tuples(
            st.integers(-99, 99),
            st.floats(allow_nan=False, min_value=-1e12, max_value=1e12),
            st.text('bcé ;,"\t\n', max_size=8).map(lambda text: f"w{text}w"),
        ),
        min_size=1,
        max_size=8,
    ),
    dialect=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", ".")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_table_comes_back_exactly(tmp_path_factory, rows, dialect, encoding):
    frame = pd.DataFrame([*rows, (0, 0.5, "word")], columns=["count", "size", "note"])
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    frame.to_csv(path, sep=dialect[0], decimal=dialect[1], encoding=encoding, index=False)
    assert_frame_equal(read(path), frame, check_exact=True)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.binary(max_size=40) | st.text('ab1.,;"\n\r \t-/', max_size=40).map(str.encode))
def test_any_bytes_give_a_frame_or_our_own_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "anything.csv"
    path.write_bytes(content)
    try:
        frame = read(path)
    except DataError as error:
        assert "anything.csv" in str(error)
    else:
        assert len(frame) > 0
        assert frame.columns.is_unique
