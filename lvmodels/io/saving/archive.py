"""The container: a zip of JSON documents, NumPy arrays and Parquet tables. Nothing is pickled."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lvmodels.errors import DataError, LVError
from lvmodels.io.saving.atomic import replacing

FORMAT_VERSION = 3

#: A JSON object, or a row of a table.
type Record = dict[str, Any]

_FOREIGN = "It is not a fit, posterior or forest saved by lvmodels."
_DAMAGE = (
    BadZipFile, zlib.error, EOFError, OSError, RuntimeError, LookupError, ValueError, TypeError,
    AttributeError,
)  # fmt: skip


class Archive:
    """Members by name. The extension says which: .json, .npy, or .parquet for an Arrow table."""

    def __init__(self, file: ZipFile) -> None:
        self._file = file

    def __contains__(self, name: str) -> bool:
        return name in self._file.namelist()

    def __getitem__(self, name: str) -> Any:
        content = self._file.read(name)
        if name.endswith(".json"):
            return json.loads(content)
        if name.endswith(".npy"):
            return np.load(BytesIO(content), allow_pickle=False)
        return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)

    def __setitem__(self, name: str, value: Any) -> None:
        content = BytesIO()
        if name.endswith(".json"):
            text = json.dumps(value, indent=1, allow_nan=False, default=lambda v: v.tolist())
            content.write(text.encode())
        elif name.endswith(".npy"):
            np.save(content, value, allow_pickle=False)
        else:
            pq.write_table(value, content, compression="none")
        self._file.writestr(name, content.getbuffer())

    @property
    def kind(self) -> str:
        """`"fit"`, `"moderated model"`, `"posterior"` or `"forest"`."""
        return self["manifest.json"]["kind"]


@contextmanager
def writing(path: str | Path, kind: str) -> Iterator[Archive]:
    """A new archive, which replaces `path` once it is complete."""
    with replacing(path) as draft, ZipFile(draft, "w", ZIP_DEFLATED) as file:
        archive = Archive(file)
        archive["manifest.json"] = {
            "format": "lvmodels",
            "version": FORMAT_VERSION,
            "kind": kind,
            "written_by": version("lvmodels"),
        }
        yield archive


@contextmanager
def extending(draft: Path) -> Iterator[Archive]:
    """An archive to add members to. This is not atomic, so it is for drafts only."""
    with ZipFile(draft, "a", ZIP_DEFLATED) as file:
        yield Archive(file)


@contextmanager
def reading(path: str | Path) -> Iterator[Archive]:
    """An archive of a version that we know. Whatever is amiss in it becomes a `DataError`."""
    try:
        stream = Path(path).expanduser().open("rb")
    except OSError as error:
        raise DataError(f"Cannot load {path}. {error.strerror}.") from None
    try:
        with stream:
            if stream.read(2) != b"PK":
                raise DataError(_FOREIGN)
            with ZipFile(stream) as file:
                yield _checked(Archive(file))
    except LVError as error:
        raise DataError(f"Cannot load {path}. {error}") from None
    except _DAMAGE as error:
        raise DataError(
            f"Cannot load {path}. It is truncated or damaged; copy or save it again."
        ) from error


def _checked(archive: Archive) -> Archive:
    if "manifest.json" not in archive or archive["manifest.json"].get("format") != "lvmodels":
        raise DataError(_FOREIGN)
    manifest = archive["manifest.json"]
    if manifest["version"] > FORMAT_VERSION:
        raise DataError(
            f"It has format version {manifest['version']}, from lvmodels {manifest['written_by']}; "
            f"this lvmodels reads up to version {FORMAT_VERSION}. Upgrade lvmodels."
        )
    return archive
