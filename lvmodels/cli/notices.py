"""Telling the user why the first run is slow."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def compile_notice() -> Iterator[None]:
    """Print one line if anything in the block has to be compiled."""
    from numba.core import event

    class Notice(event.Listener):
        """numba announces a compilation only when its disk cache has no such function."""

        told = False

        def on_start(self, started: event.Event) -> None:
            # A few small BLAS wrappers have no cache, and take a moment in every run.
            stats = getattr(started.data["dispatcher"], "stats", None)
            if stats and stats.cache_path and not self.told:
                self.told = True
                print("Compiling once for this computer; later runs skip this.", file=sys.stderr)

        def on_end(self, ended: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield
