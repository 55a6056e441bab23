"""Rows under the table that are no people, and last people who look like such rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lvmodels import read
from lvmodels.errors import DataError

pytestmark = pytest.mark.filterwarnings("error")

HEADER = ["id", "q1", "q2", "q3"]
ANSWERS = np.random.default_rng(0).integers(1, 6, (23, 3))
NUMBERS = list(range(1, 24))
NAMES = [f"{letter}nna" for letter in "ABCDEFGHIJKLMNOPQRSTUVW"]
MEAN, SD = ANSWERS.mean(0).round(2).tolist(), ANSWERS.std(0, ddof=1).round(2).tolist()


def survey(ids, *last):
    return [HEADER, *([i, *row] for i, row in zip(ids, ANSWERS.tolist(), strict=True)), *last]


@pytest.mark.parametrize(
    ("ids", "footer"),
    [
        (NUMBERS, [["Mean", *MEAN], ["SD", *SD]]),
        (NUMBERS, [["Среднее", *MEAN], ["Écart-type", *SD]]),
        (NUMBERS, [["Min", 1, 1, 1], ["Max", 5, 5, 5], ["N", 23, 23, 23]]),
        ([f"P{n:03}" for n in NUMBERS], [["合計", *ANSWERS.sum(0).tolist()]]),
        (NAMES, [["Average", *ANSWERS.mean(0).tolist()]]),
    ],
)
def test_statistics_of_the_rows_above_are_left_out_and_named(table, ids, footer):
    path = table(survey(ids, *footer))
    with pytest.warns(UserWarning, match=f"line 25 .'{footer[0][0]}'"):
        frame = read(path)
    assert frame["id"].tolist() == ids
    assert frame[HEADER[1:]].to_numpy().tolist() == ANSWERS.tolist()
    assert (frame.dtypes[HEADER[1:]] == "int64").all()
    assert len(read(path, header=1)) == len(ids) + len(footer)


@pytest.mark.parametrize(
    ("ids", "footer"),
    [
        (NUMBERS, [["", *MEAN]]),
        (NUMBERS, [["Schiefe", -0.2, 0.13, 0.4]]),
        (NUMBERS, [["Source: wave 1", "", "", ""]]),
        (NAMES, [["Keskiarvo", *MEAN]]),  # or a person whose gaps were filled with means
        (NAMES, [["Max", 5, 5, 5], ["Mean", *MEAN]]),
    ],
)
def test_a_doubtful_last_row_is_named(table, ids, footer):
    with pytest.raises(DataError, match=r"line 25 .*header=1"):
        read(table(survey(ids, *footer)))


@pytest.mark.parametrize(
    ("ids", "last"),
    [
        (NAMES, ["Max", 5, 5, 5]),
        (NAMES, ["Min", "", "", ""]),
        (NAMES, ["Mean", 3, 3, 3]),
        (NAMES, ["Zoe", "", 2, ""]),
        (NUMBERS, [24, *MEAN]),
        (NUMBERS, [24, "", "", ""]),
        (NUMBERS, ["", 3, "", 3]),
        (NUMBERS, ["late", 1, 5, 2]),
        ([f"R_{n}a{'bcd'[n % 3]}" for n in NUMBERS], ["R_x9y", "", "", ""]),
    ],
)
def test_an_unusual_last_person_stays(table, ids, last):
    assert len(read(table(survey(ids, last)))) == len(ids) + 1


def test_a_max_with_top_answers_need_not_be_the_last_person(table):
    assert len(read(table(survey(NAMES, ["Max", 5, 5, 5], ["Zoe", 1, 2, 3])))) == len(NAMES) + 2


def test_an_answer_that_is_spelled_like_a_statistic_is_no_label(table):
    assert len(read(table([["q1", "q2", "sex"], [1, 2, "F"], [2, 2, "F"], ["", 2, "M"]]))) == 3


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(*[st.integers(0, 5)] * 3), min_size=2, max_size=9),
    st.sampled_from(["Max", "Mean", "Total", "Zoe"]),
)
def test_a_named_person_is_never_left_out(tmp_path_factory, rows, last_name):
    names = [*NAMES[: len(rows) - 1], last_name]
    lines = [HEADER, *([name, *map(str, row)] for name, row in zip(names, rows, strict=True))]
    path = tmp_path_factory.getbasetemp() / "people.csv"
    path.write_text("\n".join(map(",".join, lines)))
    try:
        assert read(path)["id"].tolist() == names
    except DataError as error:
        assert last_name in ("Mean", "Total")
        assert repr(last_name) in str(error)
