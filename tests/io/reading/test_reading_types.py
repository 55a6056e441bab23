"""What the values of a column are taken to mean."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lvmodels import Model, read
from lvmodels.data.text.unread import refuse_unread_text, written_numbers
from lvmodels.errors import DataError, LVError

ORDER = ["never", "sometimes", "often", "always"]


def write_and_read(folder, cells, beside=None, **options):
    """Read cells as column x of a file with semicolons."""
    beside = beside or ["1"] * len(cells)
    lines = [f"{cell};{other}\n" for cell, other in zip(cells, beside, strict=True)]
    (folder / "survey.csv").write_text("x;y\n" + "".join(lines), encoding="utf-8")
    return read(folder / "survey.csv", **options)["x"]


@pytest.fixture
def column(tmp_path):
    return lambda *cells, **options: write_and_read(tmp_path, cells, **options)


def listed(values):
    return [None if pd.isna(value) else value for value in values]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "-2", ",25"], [1.5, -2, 0.25]),
        (["1,5", "2", "2,5"], [1.5, 2, 2.5]),
        (["1,2", "2,2"], [1.2, 2.2]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1,234.5", "1 000"], [1234.5, 1000]),
        (["1e-3", "+2", "\u22123"], [0.001, 2, -3]),
        (["1", "NA", "n/a", ".", "#NULL!"], [1, None, None, None, None]),
        (["TRUE", "false", ""], [1, 0, None]),
    ],
)
def test_numbers_are_read_in_their_usual_spellings(column, cells, numbers):
    assert listed(column(*cells)) == numbers


def test_a_doubtful_decimal_mark_comes_from_the_file_or_the_user(column):
    assert listed(column("1.234", "950", beside=["0,5", "1"])) == [1234, 950]
    assert listed(column("1.234", "950", beside=["0.5", "1"])) == [1.234, 950]
    assert listed(column("1.234", "950", decimal=",")) == [1234, 950]


@pytest.mark.parametrize(
    ("cells", "beside"),
    [
        (["1.234", "1.050"], ["1,2", "3"]),
        (["1,234", "1,050"], ["4,2", "3,12"]),
        (["1,234", "1,050"], ["1.2", "2.4"]),
        (["1.234", *["950"] * 5], ["0,5", "good", "bad", "fine", "no", "yes"]),
    ],
)
def test_weak_evidence_in_one_column_does_not_settle_anothers_mark(column, cells, beside):
    with pytest.raises(DataError, match="decimal="):
        refuse_unread_text(column(*cells, beside=beside))


@pytest.mark.parametrize(
    ("stamp", "time"),
    [
        ("1:45:12 PM GMT+1", "12:45:12"),
        ("12:45:12 AM GMT-5", "05:45:12"),
        ("1:45:12 p.\N{NO-BREAK SPACE}m. GMT+5:30", "08:15:12"),
        ("1:45:12 nachm. MEZ", "13:45:12"),
        ("1:45:12 午後 GMT+10", "03:45:12"),
        ("13:45:12 GMT+1", "12:45:12"),
        ("1:45:12 PM EST", "13:45:12"),
    ],
)
def test_google_forms_timestamps_are_dates(column, stamp, time):
    assert listed(column(f"2024/03/04 {stamp}")) == [pd.Timestamp(f"2024-03-04 {time}")]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.234", "950"], r"'1\.234' is in doubt.*decimal="),
        (["1,2", "3", "2,4"], "'1,2' is in doubt.*decimal="),
        (["1,2", "2,1", "3,1"], "'1,2' is in doubt.*decimal="),
        (["1.5", "2,5"], r"'1\.5' and '2,5'"),
        (["31", "NA", "45", "forty"], r"'forty' is not a number.*missing=\['forty'\]"),
        (["1", "2", "None"], "'None' is not a number"),
        (["1", "2", "inf"], "'inf' is not a number"),
        (["01/01/2024", "01/02/2024"], "'01/02/2024' are in doubt.*day_first"),
        (["2024-01-02", "2024-01-03", "soon"], "'soon' is not a date"),
        (["2024-01-02", "2024-02-30"], "'2024-02-30' is not a date"),
        (["13/01/55", "14/01/60"], "four-digit year"),
    ],
)
def test_a_doubtful_column_stays_text_and_is_refused_when_used(column, cells, message):
    text = column(*cells)
    assert listed(text) == cells
    with pytest.raises(DataError, match=f"'x'.*{message}"):
        refuse_unread_text(text)
    refuse_unread_text(column(*cells, types={"x": "nominal"}))


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["2024-02-01", "2024-03-01 14:30:00"], {}),
        (["2024-02-01T01:00+01:00", "2024-03-01T14:30:00Z"], {}),
        (["01.02.2024", "1.3.2024 14:30"], {}),
        (["1 Feb 2024", "1 March 2024 14:30"], {}),
        (["01/02/2024", "01/03/2024 14:30"], {"day_first": True}),
        (["2/1/2024", "3/1/2024 2:30 PM"], {"day_first": False}),
    ],
)
def test_dates_are_read_in_their_usual_spellings(column, cells, options):
    expected = [pd.Timestamp(2024, 2, 1), pd.Timestamp(2024, 3, 1, 14, 30), None]
    assert listed(column(*cells, "NA", **options)) == expected


def test_pairs_are_numbers_if_the_user_or_the_file_says_so(column):
    for told in ({"decimal": ","}, {"types": {"x": "numeric"}}, {"beside": ["0,25", "1"]}):
        assert listed(column("1,2", "2,4", **told)) == [1.2, 2.4]


@pytest.mark.parametrize(("third", "options"), [("x", {}), ("c", {"weights": "x"})])
def test_a_doubtful_mark_is_asked_about_in_an_item_or_a_weight(column, third, options):
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 3)), columns=list("abc"))
    data["x"] = column(*(f"{n}.{n + 200}" for n in range(1, 31)))
    with pytest.raises(DataError, match=r"'x'.*'1\.201' is in doubt.*decimal="):
        Model(f"f =~ a + b + {third}").fit(data, **options)


def test_text_that_shows_its_decimal_point_is_taken_as_numbers():
    assert written_numbers(pd.Series(["1.234", "0.500", "2"])).tolist() == [1.234, 0.5, 2]


def test_one_telling_date_settles_its_column(column):
    assert column("01/02/2024", "13/02/2024").dt.month.tolist() == [2, 2]
    assert column("01/02/2024", "02/13/2024").dt.month.tolist() == [1, 2]


def test_na_among_words_is_missing_only_where_the_file_writes_missing_so(column):
    assert listed(column("None", "NA", "Some")) == ["None", "NA", "Some"]
    as_r_writes = {"beside": ["NA", "1", "2"]}
    assert listed(column("None", "NA", "Some", **as_r_writes)) == ["None", None, "Some"]
    assert listed(column("EU", "NA", "Asia", **as_r_writes)) == ["EU", "NA", "Asia"]


def test_declared_codes_and_words_become_missing(column):
    cells = ("1", "-9", "-9,0", "Refused")
    assert listed(column(*cells, missing=[-9, "refused"])) == [1, None, None, None]
    assert listed(column(*cells, missing={"x": ["-9", "Refused"]})) == [1, None, None, None]
    assert listed(column("1", "-9", missing={"y": -9})) == [1, -9]
    assert listed(column("a", "99", missing=np.array([99]))) == ["a", None]


def test_the_id_column_is_kept_as_written(column):
    cells = ["007", "99", "NA", "1.0", "12345678901234567890123"]
    assert listed(column(*cells, id="x", missing=[99, "NA"])) == cells


def test_long_digits_are_never_rounded(column):
    assert listed(column("9007199254740993", "1")) == ["9007199254740993", "1"]


@pytest.mark.parametrize("order", [ORDER, {"x": ORDER}])
def test_words_take_the_users_order(column, order):
    answers = column("often", "Never ", "NA", "always", order=order)
    assert answers.dtype == pd.CategoricalDtype(ORDER, ordered=True)
    assert listed(answers) == ["often", "never", None, "always"]


@pytest.mark.parametrize("order", [[3, 2, 1], ["3", "2", "1"], {"x": [3, 2, 1]}])
@pytest.mark.parametrize("cells", [("1", "3", ""), ("1.0", "3.0", ""), ("1,00", "3,00", "")])
def test_numbers_take_the_users_order_however_they_are_spelled(column, cells, order):
    assert column(*cells, order=order).cat.codes.tolist() == [2, 0, -1]


def test_words_get_no_order_otherwise(column):
    for text in (column("often", "never"), column("red", "never", order=ORDER)):
        assert text.dtype == "str"
        refuse_unread_text(text)
    with pytest.raises(DataError, match="no order of their own"):
        column("often", "never", types={"x": "ordinal"})


def test_an_answer_outside_the_order_is_named(column):
    cells = ("never", "always", "oftn")
    with pytest.raises(DataError, match=r"'oftn'.*Did you mean 'often'"):
        column(*cells, order={"x": ORDER})
    with pytest.raises(DataError, match="'oftn'"):
        refuse_unread_text(column(*cells, order=ORDER))


def test_types_override_what_the_values_suggest(column):
    ordinal = column("10", "2", "", types={"x": "ordinal"})
    assert ordinal.dtype == pd.CategoricalDtype([2, 10], ordered=True)
    assert column("", "NA", types={"x": "date"}).dtype == "datetime64[us]"
    assert not column("10", "2", types={"x": "nominal"}).cat.ordered
    assert listed(column("1.1", "1.10", types={"x": "nominal"})) == ["1.1", "1.10"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": "xx"}, "Did you mean 'x'"),
        ({"missing": {"z": [9]}}, "missing names 'z'"),
        ({"types": {"x": "metric"}}, "must be one of"),
        ({"types": {"x": "numeric"}}, "'a' is not a number"),
        ({"types": {"y": "date"}}, "holds numbers"),
        ({"types": {"x": "nominal"}, "id": "x"}, "id column"),
        ({"types": {"x": "nominal"}, "order": {"x": ["a", "b"]}}, "cannot have an order"),
        ({"order": ["a", "b", "A"]}, "each once"),
        ({"order": {"a", "b"}}, "a set has no order"),
        ({"names": ["a", 2]}, "names takes a list"),
        ({"names": ["a", "a"], "header": 1}, "More than one column"),
        ({"header": 0}, "counted from 1"),
        ({"decimal": ";"}, "decimal must be"),
    ],
)
def test_options_that_do_not_fit_are_refused(column, options, message):
    with pytest.raises(LVError, match=message):
        column("a", "b", **options)


CELLS = [
    "",
    "NA",
    "1",
    "1,5",
    "1.234",
    "1e999",
    "never",
    "true",
    "1/2/2024",
    "0000-00-00",
    "9" * 20,
]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    cells=st.lists(st.sampled_from(CELLS), min_size=1, max_size=4),
    types=st.dictionaries(st.just("x"), st.sampled_from(["numeric", "ordinal", "nominal", "date"])),
    order=st.sampled_from([None, ORDER, {"x": ORDER}]),
)
def test_no_answer_is_lost_whatever_the_options(tmp_path_factory, cells, types, order):
    try:
        values = write_and_read(tmp_path_factory.getbasetemp(), cells, types=types, order=order)
        refuse_unread_text(values)
    except DataError as error:
        assert "'x'" in str(error)
    else:
        assert {cells[row] for row in np.flatnonzero(values.isna())} <= {"", "NA"}
