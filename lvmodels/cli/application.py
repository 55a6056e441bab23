"""The `lvmodels` command. Each package owns its commands, which load only when they run."""

import atexit
import gc
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper

from cyclopts import App

from lvmodels.errors import ConvergenceError, LVError

COMMANDS = {
    "forest.commands:demo": "Grow a forest on the bundled bfi survey.",
    "forest.commands:forest": "Find subgroups in a survey and score people in them.",
    "lvmodels.cli.fitting:fit": "Fit one model to a survey and score people.",
    "lvmodels.cli.ladders:invariance": "Test measurement invariance across groups or waves.",
    "forest.commands:score": "Score a new file with a saved fit, posterior or forest.",
    "simulations.commands:simulate": "Rerun a simulation study of the two papers.",
    "simulations.checks.command:check": "Measure a statistical claim of the manual.",
    "simulations.benchmarks.command:benchmark": "Time us beside installed peers.",
}
_NOT_CONVERGED = 3
_FLAGS = {
    "missing": "--missing CODE",
    "order": "--order LOW,...,HIGH",
    "sheet": "--sheet NAME",
    "header": "--header LINE,...",
    "names": "--names NAME,...",
    "encoding": "--encoding NAME",
    "decimal": "--decimal MARK",
    "day_first": "--day-first or --month-first",
    "ordered": "--ordered",
    "link": "--link",
    "family": "--family",
    "std_lv": "--std-lv",
    "group": "--group",
    "group_equal": "--equal",
    "group_partial": "--partial",
    "estimator": "--estimator",
    "waves": "--waves",
    "within_group": "--within-group",
    "n_trees": "--trees",
    "n_jobs": "--jobs",
    "min_leaf": "--min-leaf",
}

app = App(
    name="lvmodels", help="Trait scores from factor models, item response models and LV Forest."
)
for target, summary in COMMANDS.items():
    app.command(target, name=target.partition(":")[2], help=summary)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A user's mistake ends in a message, never a traceback."""
    _collect_garbage_sparingly()
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console has every letter
    try:
        with warnings.catch_warnings(), _stopping_tidily():
            warnings.showwarning = _show_warning
            app(arguments, result_action="return_value")
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as in `lvmodels demo | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except ConvergenceError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(_NOT_CONVERGED)
    except (LVError, OSError) as error:
        sys.exit(f"Error: {error}{_spellings(str(error))}")
    except MemoryError:
        sys.exit("Error: There is not enough memory for this job.")


@contextmanager
def _stopping_tidily() -> Iterator[None]:
    """Let a request to terminate unwind the stack, as Ctrl-C does, so that drafts are removed."""
    if threading.current_thread() is not threading.main_thread():  # only it can handle signals
        yield
        return
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _collect_garbage_sparingly() -> None:
    """Searching the libraries' long-lived objects for garbage takes a third of a short run."""
    gc.set_threshold(2000, 10, 1000)  # young objects are still collected
    atexit.register(gc.freeze)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print("Warning:", *str(message).split(), file=sys.stderr)


def _spellings(message: str) -> str:
    """The library's messages name Python's arguments; say what they are called here."""
    spelled = [
        f"{name} is {flag}"
        for name, flag in _FLAGS.items()
        if _mentions(message, name) and flag.split()[0] not in message
    ]
    return f"\nOn the command line, {' and '.join(spelled)}." if spelled else ""


def _mentions(message: str, argument: str) -> bool:
    """A name that is also an ordinary word, such as order, counts only before an equals sign."""
    ending = r"\b" if "_" in argument else "="
    return re.search(rf"(?<![\w'-]){argument}{ending}", message) is not None
