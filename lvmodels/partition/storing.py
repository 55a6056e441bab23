"""A file that holds the fit to everyone, and whatever a method adds to it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from lvmodels.errors import DataError
from lvmodels.fit import Fit
from lvmodels.io.saving.archive import Archive, reading, writing
from lvmodels.io.saving.fits import read_fit, write_fit
from lvmodels.io.saving.moderations import read_moderation, write_moderation
from lvmodels.io.saving.problems import write_used_rows
from lvmodels.io.saving.values import decode_labels, encode_labels
from lvmodels.model import Model
from lvmodels.partition.correcting import Correction


class Members:
    """A method's own members by name: a .json document, or a .parquet table as a list of rows."""

    #: Labels and non-finite numbers as strict JSON, and back.
    encode, decode = staticmethod(encode_labels), staticmethod(decode_labels)

    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def __getitem__(self, name: str) -> Any:
        member = self._archive[name]
        return member.to_pylist() if name.endswith(".parquet") else member

    def __setitem__(self, name: str, value: Any) -> None:
        is_table = name.endswith(".parquet")
        self._archive[name] = pa.Table.from_pylist(list(value)) if is_table else value

    def write_correction(self, correction: Correction) -> None:
        """Its estimates, and what could not be computed again without the rows."""
        write_moderation(self._archive, correction.moderation)
        self["moderation/held_out.json"] = correction.held_out.to_dict("index")

    def read_correction(self, correction: Correction) -> None:
        """Give it what `write_correction` wrote, if anything."""
        if "moderation/held_out.json" in self._archive:
            correction.moderation = read_moderation(self._archive, correction.root)
            gains = self["moderation/held_out.json"]
            table = pd.DataFrame.from_dict(gains, "index", columns=["gain", "se", "n"])
            correction.held_out = table.rename_axis("over")


@contextmanager
def saving(
    path: str | Path, kind: str, root: Fit, rows_with: Sequence[str] | None
) -> Iterator[Members]:
    """A new file. It holds the rows only if `rows_with` names the covariates to keep in them."""
    with writing(path, kind) as archive:
        write_fit(archive, root)
        yield Members(archive)
        if rows_with is not None:
            write_used_rows(archive, root.problem, rows_with)


@contextmanager
def loading(path: str | Path, kind: str) -> Iterator[tuple[Fit, Members]]:
    """What `saving` wrote. A fault met inside the block is reported as damage to the file."""
    with reading(path) as archive:
        if archive.kind != kind:
            raise DataError(f"It holds a {archive.kind}, not a {kind}. Use lvmodels.load.")
        yield read_fit(archive, Fit, Model), Members(archive)
