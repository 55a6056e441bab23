"""Rows at the top that are no people, and first people who look like such rows."""

from datetime import datetime

import pytest

from lvmodels import read
from lvmodels.errors import DataError

WORDS = ["agree", "neutral", "disagree"]
ITEMS = ["q1", "q2", "q3"]
N = 12
both_codings = pytest.mark.parametrize("scale", [[1, 2, 3], WORDS], ids=["numbers", "words"])


def answers(person, scale, n_items=3):
    return [scale[(person + item) % 3] for item in range(n_items)]


def stamped(scale, n_items=3):
    return [[900 + p, datetime(2024, 3, 13, 10, p), *answers(p, scale, n_items)] for p in range(N)]


@both_codings
@pytest.mark.parametrize("caption", ["Response", "Respuesta"])
def test_surveymonkeys_second_row_is_no_person(table, scale, caption):
    names = ["Respondent ID", "Start Date", *ITEMS]
    frame = read(table([names, ["", "", *[caption] * 3], *stamped(scale)]))
    assert list(frame) == names
    assert frame["q1"].tolist() == scale * 4


@both_codings
@pytest.mark.parametrize("n_items", [2, 20])
def test_a_matrix_question_gives_its_columns_their_own_names(table, scale, n_items):
    items = [f"item{number}" for number in range(n_items)]
    upper = ["Respondent ID", "Start Date", "Gender", "Do you agree?", *[""] * (n_items - 1)]
    frame = read(table([upper, ["", "", "Response", *items], *stamped(scale, n_items + 1)]))
    assert list(frame) == [*upper[:3], *items]
    assert len(frame) == N


def test_parts_of_several_questions_are_told_apart_by_their_question(table):
    upper = ["ID", "Start", "Now", "", "Before", "", "Pets", ""]
    lower = ["", "", "calm", "sad", "calm", "sad", "Dog", "Cat"]
    people = [[*row, "Dog", "Cat" * (row[0] % 2)] for row in stamped([1, 2, 3], 4)]
    frame = read(table([upper, lower, *people]))
    assert list(frame)[2:] == [
        "Now - calm",
        "Now - sad",
        "Before - calm",
        "Before - sad",
        "Dog",
        "Cat",
    ]
    assert len(frame) == N


@both_codings
@pytest.mark.parametrize("captions", [["Antwort-ID", "Startdatum"], ["回答ID", "開始日"]])
def test_qualtrics_captions_are_known_in_any_language(table, scale, captions):
    people = [[f"R_{'abc'[p % 3]}{p}x", *row[1:]] for p, row in enumerate(stamped(scale))]
    top = [["ResponseId", "StartDate", *ITEMS], [*captions, "Eins", "Zwei", "Drei"]]
    assert read(table([*top, *people[:3]]))["q1"].tolist() == scale


@both_codings
def test_other_captions_are_asked_about(table, scale):
    rows = [ITEMS, ["I worry", "I sleep", "I eat"], *(answers(p, scale) for p in range(N))]
    with pytest.raises(DataError, match=r"Line 2 .*header=\[1, 2\]"):
        read(table(rows))
    assert len(read(table(rows), header=[1, 2])) == N


@pytest.mark.parametrize(
    "first",
    [
        [899, "", "", "", "", "What is this about?"],
        ["", "", "", "", "", "What is this about?"],
        [899, "unknown", "refused", "refused", "refused", "no"],
        ["test", "", 1, 2, 3, ""],
        ["", "", "NA", "NA", "NA", "late"],
    ],
)
@pytest.mark.parametrize("last_name", ["comment", ""])
def test_an_unusual_first_person_stays(table, first, last_name):
    people = [[*row, ""] for row in stamped([1, 2, 3])]
    frame = read(table([["id", "time", *ITEMS, last_name], first, *people]))
    assert list(frame)[:5] == ["id", "time", *ITEMS]
    assert len(frame) == N + 1


@pytest.mark.parametrize("ids", [["r1", "r2", "r3"], ["Ann", "Bob", "Cy"]])
def test_a_first_person_with_answers_of_their_own_is_not_the_header(table, ids):
    given = [["never", "always", "rarely"], ["often"] * 3, ["often", "sometimes", "often"]]
    frame = read(table([["", *ITEMS], *([i, *row] for i, row in zip(ids, given, strict=True))]))
    assert frame[ITEMS].to_numpy().tolist() == given


@both_codings
def test_a_file_without_a_header_needs_names(table, scale):
    path = table([answers(p, scale) for p in range(N)])
    with pytest.raises(DataError, match=r"Line 1 .*its 3 columns with names="):
        read(path)
    assert read(path, names=ITEMS)["q1"].tolist() == scale * 4
    for names in (ITEMS[:2], [*ITEMS, "q4"]):
        with pytest.raises(DataError, match=f"names lists {len(names)} columns.* 3 cells"):
            read(path, names=names)


def test_a_first_person_with_few_numbers_is_not_the_header(table):
    with pytest.raises(DataError, match="names="):
        read(table([["Ann", "Ulm", 3], ["Bob", "Bonn", 4], ["Cy", "Kiel", 2]]))
    assert list(read(table([["id", "town", 2024], [1, "Ulm", 3000]]))) == ["id", "town", "2024"]


def test_the_parts_of_a_question_may_be_numbers(table):
    frame = read(table([["ID", "Start", "Rank", "", ""], ["", "", 1, 2, 3], *stamped([1, 2, 3])]))
    assert list(frame) == ["ID", "Start", "1", "2", "3"]
    assert len(frame) == N


def test_names_replace_a_header_only_if_its_line_is_given(table):
    path = table([["a", "b", "c"], *(answers(p, [1, 2, 3]) for p in range(N))])
    with pytest.raises(DataError, match="header=1"):
        read(path, names=ITEMS)
    assert read(path, names=ITEMS, header=1)["q1"].tolist() == [1, 2, 3] * 4
