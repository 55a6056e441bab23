"""One sample through every method, with each method's fate recorded."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import RLock
from time import process_time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import parallel_config
from threadpoolctl import threadpool_limits

from lvmodels.errors import ConvergenceWarning, FitNote, FitWarning, LVError, ModelError
from simulations.runner.journal import Key, Row
from simulations.runner.results import BOOKKEEPING

type Methods = Mapping[Any, Callable[[Any], Any]]
type Compare = Callable[[Any, dict[str, Any]], Mapping[str, Any]]

# Warnings and CPU time belong to the process, so a Dask worker's threads must take turns.
_TURN = RLock()


class Plan(NamedTuple):
    """What a worker needs of a `Study`."""

    generate: Callable[..., Any]
    methods: Methods
    conditions: Sequence[Mapping[str, Any]]
    compare: Compare | None
    factors: list[str]


class Replication(NamedTuple):
    """What a worker hands back."""

    key: Key
    rows: list[Row]
    warned: list[Row]


def names_of(key: str | tuple[str, ...]) -> tuple[str, ...]:
    """The methods that one entry of a study's `methods` stands for."""
    return key if isinstance(key, tuple) else (key,)


def replicate(plan: Plan, seed: int, condition: int, replication: int) -> Replication:
    """The table's rows for one sample."""
    key = (condition, replication)
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
    fates: dict[str, Row] = {}
    results: dict[str, Any] = {}
    warned: list[Row] = []
    with _TURN, threadpool_limits(1):
        with _recording(warned):
            sample = plan.generate(rng, **plan.conditions[condition])
        for entry, method in plan.methods.items():
            names = names_of(entry)
            with _recording(warned, names) as caught:
                result, fate = _attempt(method, sample, caught)
            fate["seconds"] /= len(names)
            fates |= dict.fromkeys(names, fate)
            if fate["status"] != "failed":
                one_each = result if isinstance(entry, tuple) else [result]
                results.update(zip(names, one_each, strict=True))
        with _recording(warned):
            outcomes = plan.compare(sample, results) if plan.compare else results
    taken = {*BOOKKEEPING, *plan.factors}
    rows = [
        {"method": name, **fate, **row}
        for name, fate in fates.items()
        for row in _rows(name, outcomes.get(name, {}), taken)
    ]
    return Replication(key, rows, warned)


def replicate_on_worker(plan: Plan, seed: int, *key: int) -> Replication:
    """Every other worker is busy too, so a method's own parallel work would only queue."""
    with parallel_config(backend="sequential"):
        return replicate(plan, seed, *key)


@contextmanager
def _recording(
    warned: list[Row], methods: Sequence[str | None] = (None,)
) -> Iterator[list[warnings.WarningMessage]]:
    """Add the block's warnings to `warned`, and pass on those that no status will tell of."""
    with warnings.catch_warnings(record=True) as caught:
        # The record must not depend on what the user has chosen to see.
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("always", RuntimeWarning)
        yield caught
    times = Counter((warning.category.__name__, str(warning.message)) for warning in caught)
    warned += [
        {"method": method, "category": category, "message": message, "times": count}
        for method in methods
        for (category, message), count in times.items()
    ]
    for warning in {str(warning.message): warning for warning in caught}.values():
        if None in methods or not issubclass(warning.category, FitWarning):
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )


def _attempt(
    method: Callable[[Any], Any], sample: Any, caught: list[warnings.WarningMessage]
) -> tuple[Any, Row]:
    """A fit that fails is a finding. Any other exception is a bug, and stops the study."""
    start = process_time()
    try:
        result = method(sample)
    except (LVError, np.linalg.LinAlgError, ArithmeticError) as error:
        result, status, message = None, "failed", str(error)
    else:
        status, message = _verdict([warning.message for warning in caught])
    return result, {"status": status, "message": message, "seconds": process_time() - start}


def _verdict(caught: list[Warning | str]) -> tuple[str, str]:
    """The gravest status that the warnings give, and the first message that gives it."""
    faults = [w for w in caught if isinstance(w, FitWarning) and not isinstance(w, FitNote)]
    for fault in faults:
        if isinstance(fault, ConvergenceWarning) or "not converge" in str(fault):
            return "unconverged", str(fault)
    return ("inadmissible", str(faults[0])) if faults else ("ok", "")


def _rows(method: str, outcomes: Any, taken: set[str]) -> list[Row]:
    if not isinstance(outcomes, Mapping | pd.Series | pd.DataFrame):
        kind = type(outcomes).__name__
        raise ModelError(f"Method {method!r} must return a dict or a DataFrame, not {kind}.")
    if clash := taken.intersection(outcomes.keys()):
        raise ModelError(f"Method {method!r} returns {min(clash)!r}, which the table already has.")
    if isinstance(outcomes, pd.DataFrame):
        return outcomes.to_dict("records") or [{}]
    if arrays := [name for name, value in outcomes.items() if np.ndim(value)]:
        raise ModelError(
            f"Method {method!r} returns several values for {arrays[0]!r}; return a DataFrame."
        )
    return [dict(outcomes)]
