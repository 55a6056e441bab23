"""Dates from counts, and from text where day, month and century are beyond doubt."""

import re

import numpy as np
import pandas as pd

from lvmodels.data.text.words import as_text

MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = (
    rf"(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?[- ]{MONTH}[- ]\d{{2,4}}|{MONTH} \d\d?, \d{{4}})"
    r"(?:[ T]\d\d?:\d\d.*)?"
)
ISO = r"\d{4}[-/.]"
# By whether the day comes first; with dots it always does.
NUMBERED_DAYS = {
    True: ("%d.%m.%Y", "%d/%m/%Y", "%d-%m-%Y"),
    False: ("%d.%m.%Y", "%m/%d/%Y", "%m-%d-%Y"),
}
NAMED_DAYS = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
YEAR_FIRST_DAYS = ("%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d")
TIMES = (" %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
CLOCKS = ("", *TIMES)
ZONED_CLOCKS = tuple(f"{time} %z" for time in TIMES)
WORDS_AFTER_TIME = r":\d\d(?: [AP]M)?(?: [^-+\dAP]| [AP][^M]|[^ -~])"
# Other spellings of the half of the day, and of the zone. A zone's abbreviation names no one
# offset, so such times stay local.
RESPELLINGS = {
    r"(?i)\s(?:a\.\s?m\.|vorm\.|午前|上午|오전)": " AM",
    r"(?i)\s(?:p\.\s?m\.|nachm\.|午後|下午|오후)": " PM",
    "[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]": " ",
    r"(?:GMT|UTC)([-+])(\d)\b": r"GMT\g<1>0\2",
    r"(?:GMT|UTC)([-+]\d\d)$": r"\1:00",
    r"(?:GMT|UTC)([-+])": r"\1",
    r" (?:UTC|[A-Z]{2,4}[TZ])$": "",
}
DAY_SECONDS = 86_400.0
YEARS_1_TO_9999 = (-62_135_596_800, 253_402_300_799)  # in seconds since 1970


def plain_dates(values: pd.Series, layout: str | None = None) -> pd.Series:
    """Values as datetime64 without a time zone (UTC where they had one), or NaT."""
    dates = pd.to_datetime(values, format=layout, errors="coerce", utc=True)
    return dates.dt.tz_localize(None).dt.as_unit("us")


def counted_dates(counts: pd.Series, epoch: str, unit: float) -> pd.Series:
    """Dates from counts of `unit` seconds. If one is no date, the column is text that shows it."""
    seconds = counts * unit + np.datetime64(epoch, "s").astype(float)
    valid = seconds.between(*YEARS_1_TO_9999)
    dates = (seconds.where(valid) * 1000).round().astype("datetime64[ms]").dt.as_unit("us")
    if (invalid := counts.notna() & ~valid).any():
        return dates.astype("str").mask(invalid, counts[invalid].map(as_text))
    return dates


def parse_dates(text: pd.Series, day_first: bool | None) -> pd.Series | None:
    """The column as dates, if all of it is dates that can be read in only one way."""
    present = text.dropna()
    if present.empty or not present.str.fullmatch(DATE).all():
        return None
    complete = [dates for dates in _readings(present, day_first) if dates.notna().all()]
    if not complete or not complete[0].equals(complete[-1]):
        return None
    return complete[0].reindex(text.index)


def why_not_dates(text: pd.Series) -> str:
    """What keeps a text column from being read as dates, and the way to mend it."""
    present = text.dropna().drop_duplicates()
    readings = _readings(present[present.str.fullmatch(DATE)], None)
    unread = present.drop(max(readings, key=pd.Series.count).dropna().index)
    if len(unread):
        return (
            f"{unread.iloc[0]!r} is not a date in the column's layout, with a four-digit year. "
            f"Correct it, or declare it missing with missing=[{unread.iloc[0]!r}]."
        )
    if parse_dates(present, None) is not None:
        return "its dates are stored as text. Convert them, or correct the option day_first."
    doubtful = present[readings[0] != readings[-1]].iloc[0]
    return f"day and month of {doubtful!r} are in doubt. Give day_first=True or False."


def _readings(text: pd.Series, day_first: bool | None) -> list[pd.Series]:
    """The dates under each convention that may apply, NaT where it fails."""
    if text.str.contains(WORDS_AFTER_TIME).any():
        for spelling, plain in RESPELLINGS.items():
            text = text.str.replace(re.compile(spelling), plain, regex=True)
    if text.str.match(ISO).all():
        has_halves = text.str.contains("(?i)[ap]m")
        dates = plain_dates(text[~has_halves], "ISO8601").reindex(text.index)
        return [
            dates.fillna(_read_as(text[has_halves], YEAR_FIRST_DAYS)) if has_halves.any() else dates
        ]
    conventions = (True, False) if day_first is None else (day_first,)
    return [_read_as(text, NUMBERED_DAYS[first] + NAMED_DAYS) for first in conventions]


def _read_as(text: pd.Series, days: tuple[str, ...]) -> pd.Series:
    dates = pd.Series(pd.NaT, index=text.index, dtype="datetime64[us]")
    # Failed parses are slow, so a layout is tried on a few values of each shape first.
    shapes = text.str.replace(r"\d+", "0", regex=True)
    examples = text.groupby(shapes).head(20)
    clocks = CLOCKS + ZONED_CLOCKS * bool(examples.str.contains(r" [-+]\d").any())
    for layout in (day + clock for day in days for clock in clocks):
        if plain_dates(examples, layout).notna().any():
            dates = dates.fillna(plain_dates(text[dates.isna()], layout))
    return dates
