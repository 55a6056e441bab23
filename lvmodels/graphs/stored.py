"""Written graphs, kept on disk so that later runs need not import PyTensor."""

import hashlib
import os
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import MethodType, ModuleType
from typing import Any

from lvmodels.caches import code_folder

_PACKAGE = Path(__file__).parents[1]


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:32]


# Taken on import, so that it describes the code that runs even if the package is then upgraded.
_EDITION = _digest(
    version("pytensor").encode(), *(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
).encode()


def remembered(write: Callable[[], str], build: Callable[..., Any]) -> str:
    """What `write` makes of a graph, from the disk if this very code has built it before."""
    try:
        name = _described(build).encode()
    except LookupError:
        return write()
    path = code_folder() / f"graph-{_digest(name)}.txt"
    seal, _, source = _read(path).partition(b"\n")
    if seal != _digest(_EDITION, name, source).encode():
        source = write().encode()
        _write(path, _digest(_EDITION, name, source).encode() + b"\n" + source)
    return source.decode()


def module_of(source: str, names: dict[str, Any], on_disk: bool = False) -> ModuleType:
    """Run the source among these names. numba caches only functions that have a `__file__`."""
    text = source.encode()
    module = ModuleType(f"lvmodels_graph_{_digest(text)}")
    path = code_folder() / f"{module.__name__}.txt"
    if on_disk and (_read(path) == text or _write(path, text)):
        module.__file__ = str(path)
        sys.modules[module.__name__] = module  # where numba looks when it loads from its cache
    vars(module).update(names)
    exec(compile(source, getattr(module, "__file__", "<graph>"), "exec"), vars(module))
    return module


def _described(part: Any) -> str:
    """Raises LookupError for code that the package's files do not fix, such as a user's family."""
    if isinstance(part, partial):
        return f"{[*map(_described, (part.func, *part.args))]} {part.keywords}"
    if isinstance(part, MethodType):
        owner = part.__self__
        return f"{_described(part.__func__)} {_described(type(owner))} {vars(owner)}"
    if not callable(part):
        return repr(part)
    if not part.__module__.startswith("lvmodels.") or "<" in part.__qualname__:
        raise LookupError
    return f"{part.__module__}.{part.__qualname__}"


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _write(path: Path, content: bytes) -> bool:
    """Whole or not at all, as other processes may be reading."""
    draft = path.with_suffix(f".{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        return False
    return True
