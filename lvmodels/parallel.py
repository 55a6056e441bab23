"""Sending joblib's work to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from joblib import parallel_config

from lvmodels.errors import LVError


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
