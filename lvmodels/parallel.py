"""Long work: sharing it among processes or a Dask cluster, and whether to show its progress."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from joblib import Parallel, parallel_config

from lvmodels.errors import LVError


def workers(n_jobs: int | None, **options: Any) -> Parallel:
    """joblib's `Parallel`, with workers that end when this process does, even if it is killed."""
    return Parallel(n_jobs, initializer=_follow, initargs=(os.getpid(),), **options)


def is_watched() -> bool:
    """Whether a progress bar would be seen live, in a terminal or a notebook, not fill a log."""
    return sys.stderr is not None and (
        sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    )


@contextmanager
def backend(scheduler: str | None) -> Iterator[None]:
    """Run the studies and forests inside the block on a Dask cluster, unless `n_jobs` is 1.

    Parameters
    ----------
    scheduler
        The scheduler's address, such as ``"tcp://127.0.0.1:8786"``. None changes nothing.
    """
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise LVError("A scheduler needs Dask: pip install 'lvmodels[dask]'.") from None
    try:
        client = Client(scheduler)
    except (OSError, ValueError) as error:
        raise LVError(f"No Dask scheduler answers at {scheduler!r}: {error}") from None
    with client, parallel_config(backend="dask", n_jobs=-1):
        yield


def _follow(parent: int) -> None:
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def _exit_after(parent: int) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)
