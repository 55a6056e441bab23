"""Keeping the caches of compiled code from ever stopping a run: they only save time."""

import os
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from types import ModuleType
from typing import Any

_OURS = "lvmodels", "forest."  # how the names of our modules and written graphs begin


def house_pytensor() -> None:
    """Give PyTensor a folder if its own is read-only. It cannot be imported without one."""
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    if sys.platform == "win32" or "pytensor" in sys.modules:  # Windows' is in local app data
        return
    default = Path(os.path.expanduser("~/.pytensor"))
    if _can_write(default / "numba") and _can_write(default):
        return
    if "compiledir" not in flags + _pytensor_files():
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir='{_spare_folder()}'".lstrip(",")


def harden_numba() -> None:
    """Make numba, which caches for PyTensor too, compile again what is stale or out of reach."""
    from numba.core import caching

    class SpareLocator(caching.UserWideCacheLocator):
        def get_cache_path(self) -> str:
            return str(_spare_folder() / self.get_suitable_cache_subpath(self._py_file))

    # numba tries these in order, and raises on import of a kernel if none can be written to.
    caching.CacheImpl._locator_classes.append(SpareLocator)
    find_cache, files = caching.Cache.__init__, caching.IndexDataCacheFile

    def stamp_with_callees(self: Any, function: Any) -> None:
        find_cache(self, function)
        # numba looks at a kernel's own file only, though its code includes what it calls.
        if str(function.__globals__.get("__name__")).startswith(_OURS):
            others = sorted(_kernel_modules(function.__globals__))
            self._cache_file._source_stamp = self._cache_file._source_stamp, *map(_stamp, others)

    caching.Cache.__init__ = stamp_with_callees
    files._load_index = _forgiving(files._load_index, instead=dict)
    files._load_data = _forgiving(files._load_data)
    files.save = _forgiving(files.save)


def code_folder() -> Path:
    """Where written graphs are kept: as numba does, beside the package unless told otherwise."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    places = [Path(chosen, "lvmodels")] if chosen else []
    places.append(Path(__file__).parent / "graphs" / "__pycache__")
    return next(filter(_can_write, places), None) or _spare_folder()


def _kernel_modules(names: dict[str, Any]) -> set[str]:
    """Our other modules whose compiled code a kernel among these names can reach."""
    reached, waiting = {"lvmodels.arrays"}, [names]  # which holds the compiler's options
    while waiting:
        for value in list(waiting.pop().values()):
            name = value.__name__ if isinstance(value, ModuleType) else _home_of_kernel(value)
            if name.startswith(_OURS) and name not in reached and name != names["__name__"]:
                inside = vars(sys.modules[name])
                if any(map(_home_of_kernel, list(inside.values()))):
                    reached.add(name)
                    waiting.append(inside)
    return reached


def _home_of_kernel(value: Any) -> str:
    return value.__module__ if type(value).__name__ in ("CPUDispatcher", "_Intrinsic") else ""


@cache
def _stamp(module: str) -> int:
    return zlib.crc32(Path(sys.modules[module].__file__ or "").read_bytes())


def _forgiving(method: Callable[..., Any], instead: Callable[[], Any] = lambda: None) -> Any:
    @wraps(method)
    def attempt(*arguments: Any) -> Any:
        try:
            return method(*arguments)
        except OSError, EOFError, pickle.UnpicklingError:
            return instead()

    return attempt


def _can_write(folder: Path) -> bool:
    nearest = next(place for place in (folder, *folder.parents) if os.path.exists(place))
    return nearest.is_dir() and os.access(nearest, os.R_OK | os.W_OK | os.X_OK)


def _pytensor_files() -> str:
    """The text of the user's PyTensor settings."""
    text = ""
    for name in os.environ.get("PYTENSORRC", "~/.pytensorrc").split(os.pathsep):
        with suppress(OSError):
            text += Path(os.path.expanduser(name)).read_text("latin-1")
    return text


@cache
def _spare_folder() -> Path:
    """A temporary folder that lasts between runs. It holds code, so it must be ours alone."""
    import tempfile

    if sys.platform == "win32":  # each user has a temporary folder there
        return Path(tempfile.gettempdir(), "lvmodels")
    folder = Path(tempfile.gettempdir(), f"lvmodels-{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(0o700)
    status = folder.lstat()
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
    return folder if is_private else Path(tempfile.mkdtemp(prefix="lvmodels-"))
