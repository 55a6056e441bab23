"""The options of `lv.read`, as every command takes them."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import lvmodels as lv
from lvmodels.commands.words import by_column, listed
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
        The name of a workbook's sheet.
    header
        The line of the column names, then any further header lines to skip: 3, or 1,2.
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
    decimal: Literal[".", ","] | None = None
    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None

    def read(self, file: Path, saved: dict[str, Any] | None = None) -> "pd.DataFrame":
        """The file's rows, numbered from 1.

        `saved` holds the `MEANINGS` that a saved result's own file was read with. Its missing codes
        add to these, and its order and types hold unless these have some.
        """
        from lvmodels.reading.table import tidy

        read = partial(
            lv.read, file, id=self.id, sheet=self.sheet, header=self._header_lines(),
            decimal=self.decimal, day_first=self.day_first,
        )  # fmt: skip
        saved_missing, saved_order, saved_types = (
            by_column((saved or {}).get(name, ())) for name in MEANINGS
        )

        @cache
        def columns() -> list[str]:
            return [name for name in read().columns if name != tidy(self.id or "")]

        def present(own: dict[str, list[str]]) -> dict[str, list[str]]:
            """A new file need not have every column that the saved options name."""
            return {tidy(name): own[name] for name in own if tidy(name) in columns()}

        missing, missing_in = by_column(self.missing)
        missing += saved_missing.everywhere
        for name, codes in present(saved_missing.own).items():
            missing_in.setdefault(name, []).extend(codes)
        if missing and missing_in:
            missing_in = dict.fromkeys(columns(), missing) | {
                name: missing + codes for name, codes in missing_in.items()
            }
        data = read(
            missing=missing_in or missing,
            order=self._order() or saved_order.everywhere or present(saved_order.own) or None,
            types={name: own[0] for name, own in present(saved_types.own).items()} | self._types(),
        )
        data.index += 1
        return data

    def _order(self) -> list[str] | dict[str, list[str]]:
        order, order_in = by_column(self.order)
        if order and len(self.order) > 1:
            raise DataError(
                "With several uses of --order, each names its columns, as in --order q1,q2=no,yes."
            )
        return order or order_in

    def _header_lines(self) -> list[int] | None:
        lines = listed([self.header or ""])
        if not all(line.isdecimal() for line in lines):
            raise DataError(f"--header takes line numbers, such as 3 or 1,2, not {self.header!r}.")
        return [int(line) for line in lines] or None

    def _types(self) -> dict[str, str]:
        unnamed, kinds = by_column(self.type)
        if unnamed or any(len(own) != 1 for own in kinds.values()):
            raise DataError(
                "--type takes one kind for some columns, as in --type region,sex=nominal. "
                "Repeat it for another kind."
            )
        return {name: own[0] for name, own in kinds.items()}


DEFAULT_READING = FileOptions()
