"""Replacing a file so that it is always either the earlier one or the whole new one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lvmodels.errors import DataError


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if the block ends without an error."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise DataError(f"Cannot write {path}. There is no folder {target.parent}.")
    check_replaceable(target)
    draft = target.with_name(f".lvmodels-{secrets.token_hex(6)}.part")
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_replaceable(path: Path) -> None:
    """Refuse a folder or device, and a file that is read-only or that Excel holds open."""
    if path.is_file():
        try:
            path.open("r+b").close()
        except OSError as error:
            raise DataError(
                f"Cannot replace {path}. {error.strerror}. Is it open in another program?"
            ) from None
    elif path.exists():
        raise DataError(f"Cannot write {path}. It exists and is not a file.")
