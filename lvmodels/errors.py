"""The errors that a user's model, data or options can cause."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class LVError(ValueError):
    """Base of every error that the user can mend; the command line shows only its message."""


class ModelError(LVError):
    """The syntax, the model or a combination of options cannot be used."""


class DataError(LVError):
    """A file, column or value cannot be used."""


class FitError(LVError):
    """The model could not be estimated on these data."""


class ConvergenceError(FitError):
    """A fit that did not converge was to be built on. `fit` is that fit, if it is at hand."""

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit


class FitWarning(UserWarning):
    """A result was returned, but it did not converge or is inadmissible."""


class ConvergenceWarning(FitWarning):
    """The chains of a sampler have not converged."""


class FitNote(FitWarning):
    """Something to know about a result that is sound."""


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence offering the known name closest to a mistyped one, or nothing."""
    close = get_close_matches(str(name), [str(k) for k in known], n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def require_choice(option: str, value: object, choices: Iterable[object]) -> None:
    """Refuse an option's value unless it is one of the choices."""
    allowed = list(choices)
    if value not in allowed:
        raise ModelError(f"{option} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")
