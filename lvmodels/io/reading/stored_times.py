"""Dates and durations, which SPSS, Stata and SAS store as numbers with a display format."""

import re

import numpy as np
import pandas as pd

from lvmodels.data.text.dates import DAY_SECONDS, counted_dates

SPSS_EPOCH, EPOCH = "1582-10-14", "1960-01-01"
_SAS_DAYS = (
    r"DATE|(?:DDMMYY|MMDDYY|YYMMDD|YYMM|MMYY)[BCDNPS]?|WEEKDAT[EX]|WORDDAT[EX]|MONYY|YYMON|JULIAN"
    r"|NLDATE|EURDFD[DE]|(?:IS|E|B)8601DA"
)
_SAS_SECONDS = r"DATETIME|DATEAMPM|MDYAMPM|DTDATE|NLDATM|(?:IS|E|B)8601D[TNZ]"
_WIDTH = r"\d*\.?\d*"
# The formats of dates, with the day from which they count and their unit in seconds.
_SPSS = [(rf"(?:[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR){_WIDTH}", SPSS_EPOCH, 1.0)]
_SAS = [(f"(?:{_SAS_DAYS}){_WIDTH}", EPOCH, DAY_SECONDS), (f"(?:{_SAS_SECONDS}){_WIDTH}", EPOCH, 1)]
_STATA = [(r"%-?t?d.*", EPOCH, DAY_SECONDS), (r"%-?t[cC].*", EPOCH, 0.001)]
DATE_FORMATS = {
    **dict.fromkeys([".sav", ".zsav", ".por"], _SPSS),
    **dict.fromkeys([".sas7bdat", ".xpt"], _SAS),
    ".dta": _STATA,
}
DURATION = re.compile(rf"(?:[DM]?TIME|HHMM|MMSS|TOD|TIMEAMPM|(?:IS|E|B)8601TM){_WIDTH}")
STATA_DURATION = re.compile(r"%-?t[cC](?:[Hh][Hh]|MM|mm|SS|ss|\.s+|[aApP]\.?[mM]\.?|[:._])+")
STATA_PERIOD = re.compile(r"%-?t([hqmw]).*")
PERIODS_A_YEAR = {"h": 2, "q": 4, "m": 12, "w": 52}


def stored_times(numbers: pd.Series, display: str, suffix: str) -> pd.Series | None:
    """The dates, or durations in seconds, if the display format says that they are such."""
    if DURATION.fullmatch(display):
        return numbers
    if STATA_DURATION.fullmatch(display):
        return numbers / 1000
    if period := STATA_PERIOD.fullmatch(display):
        return counted_dates(_first_days(numbers, period[1]), EPOCH, DAY_SECONDS)
    for pattern, epoch, unit in DATE_FORMATS[suffix]:
        if re.fullmatch(pattern, display):
            return counted_dates(numbers, epoch, unit)
    return None


def _first_days(periods: pd.Series, kind: str) -> pd.Series:
    """The day on which each period starts. Stata's weeks start anew each year."""
    years, within = divmod(periods.fillna(0).clip(-1e6, 1e6).to_numpy(int), PERIODS_A_YEAR[kind])
    months = 12 * years + (0 if kind == "w" else within * 12 // PERIODS_A_YEAR[kind])
    starts = np.datetime64(EPOCH, "M") + months.astype("timedelta64[M]")
    days = (starts - np.datetime64(EPOCH)).astype(float) + (7 * within if kind == "w" else 0)
    return pd.Series(days).where(periods.notna())
