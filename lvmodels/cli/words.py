"""Lists as they are typed: separated by commas, in double quotes where one holds , or =."""

import csv
import re
from collections.abc import Iterable
from typing import NamedTuple

_NAMED = re.compile(r'((?:"[^"]*"|[^"=])+)=(.*)', re.DOTALL)


class Entries(NamedTuple):
    """What an option says of all columns, and of some by name."""

    everywhere: list[str]
    by_name: dict[str, list[str]]


def listed(texts: Iterable[str]) -> list[str]:
    """The entries of every use of an option."""
    lines = (line for text in texts for line in text.splitlines())
    rows = csv.reader(lines, skipinitialspace=True)
    return [entry.strip() for row in rows for entry in row if entry.strip()]


def by_column(texts: Iterable[str]) -> Entries:
    """The entries given for all columns, and those given as ``a,b=x,y`` for some."""
    general: list[str] = []
    by_name: dict[str, list[str]] = {}
    for text in texts:
        if named := _NAMED.fullmatch(text):
            for name in listed([named[1]]):
                by_name.setdefault(name, []).extend(listed([named[2]]))
        else:
            general += listed([text])
    return Entries(general, by_name)
