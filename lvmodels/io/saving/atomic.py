"""Replacing a file so that it is always either the earlier one or the whole new one."""

import os
import secrets
import shutil
import socket
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lvmodels.errors import DataError

_OPEN_FILES = Path("/proc/self/fd")
_drafts: set[Path] = set()


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if the block ends without an error."""
    if Path(path) in _drafts:  # an enclosing block puts it in place
        yield Path(path)
        return
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise DataError(f"Cannot write {path}. There is no folder {target.parent}.")
    check_replaceable(target)
    # A folder may be shared between computers, where a process number alone would say nothing.
    prefix = f".lvmodels-{zlib.crc32(socket.gethostname().encode()):x}"
    _remove_abandoned(target.parent, prefix)
    part = target.with_name(f"{prefix}-{os.getpid()}-{secrets.token_hex(4)}.part")
    try:
        with _becoming(part) as draft:
            _drafts.add(draft)
            try:
                if target.exists():
                    shutil.copymode(target, draft)
                yield draft
            finally:
                _drafts.remove(draft)
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        part.replace(target)
    finally:
        part.unlink(missing_ok=True)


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


@contextmanager
def _becoming(part: Path) -> Iterator[Path]:
    """A file that is `part` after the block. Where it can have no name till then, it has none.

    Even a killed process then leaves nothing behind.
    """
    descriptor = None
    if hasattr(os, "O_TMPFILE") and _OPEN_FILES.is_dir():
        with suppress(OSError):  # not every file system has them
            descriptor = os.open(part.parent, os.O_TMPFILE | os.O_RDWR, 0o666)
    if descriptor is None:
        part.touch()
        yield part
        return
    try:
        yield (nameless := _OPEN_FILES / str(descriptor))
        os.link(nameless, part, follow_symlinks=True)
    finally:
        os.close(descriptor)


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """Delete the drafts of this computer's processes that were killed."""
    for part in folder.glob(f"{prefix}-*-*.part"):
        import psutil

        with suppress(OSError, ValueError):
            if not psutil.pid_exists(int(part.name.split("-")[2])):
                part.unlink()
