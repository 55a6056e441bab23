"""Telling the user why the first run is slow, and shortening it."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def compile_notice(ahead: bool = False) -> Iterator[None]:
    """Print one line if anything in the block has to be compiled.

    With `ahead`, a spare core then starts on the kernels that a forest needs later.
    """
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
                if ahead and (os.process_cpu_count() or 1) > 1:
                    _compile_ahead(until)

        def on_end(self, ended: event.Event) -> None:
            pass

    with ExitStack() as until, event.install_listener("numba:compile", Notice()):
        yield


def _compile_ahead(until: ExitStack) -> None:
    """Nothing waits for it: what is not in the cache in time is compiled here as well."""
    command, quiet = [sys.executable, "-P", "-m", "lvmodels.cli.ahead"], subprocess.DEVNULL
    with suppress(OSError):
        process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
        until.callback(process.wait)
        until.callback(process.kill)
