"""The options of `lv.read`, as every command takes them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from lvmodels.cli.words import Entries, by_column, listed
from lvmodels.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

#: What the answers mean, as opposed to how one file is laid out.
MEANINGS = ("missing", "order", "type")


@Parameter(name="*", group="Reading the file", negative_iterable="", show_default=False)
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a file.

    Parameters
    ----------
    id
        A column to carry to scores.csv as it is.
    missing
        Codes or words that mean no answer: -9,99 in all columns, or age,income=999 in some.
    order
        Answer words from low to high: never,sometimes,often, or q1,q2=no,yes for some columns.
    type
        COLUMN=KIND, where the kind is numeric, ordinal, nominal or date.
    sheet
        The name of a workbook's sheet, or of a data frame in an .RData file.
    header
        The line of the column names, then any further header lines to skip: 3, or 1,2.
    names
        The column names of a file that has none: id,q1,q2.
    encoding
        Such as cp1251, if the text is not in UTF-8, UTF-16 or Windows-1252.
    decimal
        The decimal mark, if the file does not show it.
    day_first
        Whether 01/02/2024 is in February, if no date shows it.
    """

    id: str | None = None
    missing: Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True)] = ()
    order: Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True)] = ()
    type: tuple[str, ...] = ()
    sheet: str | None = None
    header: str | None = None
    names: tuple[str, ...] = ()
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None

    def read(self, file: Path, saved: dict[str, Any] | None = None) -> pd.DataFrame:
        """The file's rows, numbered from 1. A line is printed to say how it was read.

        `saved` holds the `MEANINGS` that a saved result's own file was read with. Its missing codes
        add to these, and its order and types hold unless these have some.
        """
        from lvmodels.data.text.words import tidy
        from lvmodels.io.reading.files import load_table
        from lvmodels.io.reading.reader import typed_frame

        table = load_table(
            file,
            sheet=self.sheet,
            header=self._header_lines(),
            names=listed(self.names),
            decimal=self.decimal,
            encoding=self.encoding,
        )
        columns = [name for name in table.names if name != tidy(self.id or "")]

        def saved_entries(option: str) -> Entries:
            """A new file need not have every column that the saved options name."""
            everywhere, named = by_column((saved or {}).get(option, ()))
            return Entries(everywhere, {tidy(n): named[n] for n in named if tidy(n) in columns})

        order, types = saved_entries("order"), saved_entries("type")
        data = typed_frame(
            table,
            missing=_all_codes(columns, by_column(self.missing), saved_entries("missing")),
            order=self._order() or order.everywhere or order.by_name or None,
            types={name: kinds[0] for name, kinds in types.by_name.items()} | self._types(),
            id=self.id,
            day_first=self.day_first,
        )
        data.index += 1
        encoding = f", as {table.encoding}" if table.encoding else ""
        print(f"Read {len(data):,} rows and {data.shape[1]:,} columns from {file}{encoding}\n")
        return data

    def _order(self) -> list[str] | dict[str, list[str]]:
        order, order_in = by_column(self.order)
        if order and len(self.order) > 1:
            raise DataError(
                "With several uses of --order, each names its columns, as in --order q1,q2=no,yes."
            )
        return order or order_in

    def _header_lines(self) -> list[int]:
        lines = listed([self.header or ""])
        if not all(line.isdecimal() for line in lines):
            raise DataError(f"--header takes line numbers, such as 3 or 1,2, not {self.header!r}.")
        return [int(line) for line in lines]

    def _types(self) -> dict[str, str]:
        unnamed, kinds = by_column(self.type)
        if unnamed or any(len(given) != 1 for given in kinds.values()):
            raise DataError(
                "--type takes one kind for some columns, as in --type region,sex=nominal. "
                "Repeat it for another kind."
            )
        return {name: given[0] for name, given in kinds.items()}


def _all_codes(columns: list[str], *declared: Entries) -> dict[str, list[str]]:
    """Each column's missing codes: those for all columns, and its own."""
    everywhere = [code for entries in declared for code in entries.everywhere]
    codes = dict.fromkeys(columns, everywhere)
    for entries in declared:
        for name, particular in entries.by_name.items():
            codes[name] = codes.get(name, everywhere) + particular
    return codes


DEFAULT_READING = FileOptions()
