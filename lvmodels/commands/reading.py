"""The options of `lv.read`, as every command takes them."""

from dataclasses import dataclass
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
        layout: dict[str, Any] = {
            "id": self.id, "sheet": self.sheet, "header": self._header_lines(),
            "decimal": self.decimal, "day_first": self.day_first,
        }  # fmt: skip
        earlier = {name: by_column((saved or {}).get(name, ())) for name in MEANINGS}
        (missing, missing_in), (order, order_in) = by_column(self.missing), by_column(self.order)
        missing += earlier["missing"][0]
        type_of = self._types()
        if (order and order_in) or sum(bool(by_column([text])[0]) for text in self.order) > 1:
            raise DataError(
                "With several uses of --order, each names its columns, as in --order q1,q2=no,yes."
            )
        if (missing and missing_in) or any(own for _, own in earlier.values()):
            names = lv.read(file, **layout).columns.drop(self.id, errors="ignore")
            kept = {
                option: {name: entries for name, entries in own.items() if name in names}
                for option, (_, own) in earlier.items()
            }
            for name in names:
                missing_in[name] = missing + missing_in.get(name, [])
                missing_in[name] += kept["missing"].get(name, [])
            order_in = order_in if self.order else kept["order"]
            type_of = {name: kinds[0] for name, kinds in kept["type"].items()} | type_of
        data = lv.read(
            file,
            missing=missing_in or missing,
            order=order_in or order or earlier["order"][0] or None,
            types=type_of,
            **layout,
        )
        data.index += 1
        return data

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
