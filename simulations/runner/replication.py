"""One sample through every method, with each method's fate recorded."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from threading import RLock
from time import process_time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import parallel_config
from threadpoolctl import threadpool_limits

from lvmodels.errors import FitWarning, LVError, ModelError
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


def names_of(key: str | tuple[str, ...]) -> tuple[str, ...]:
    """The methods that one entry of a study's `methods` stands for."""
    return key if isinstance(key, tuple) else (key,)


def replicate(plan: Plan, seed: int, condition: int, replication: int) -> tuple[Key, list[Row]]:
    """The table's rows for one sample."""
    key = (condition, replication)
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
    fates: dict[str, Row] = {}
    results: dict[str, Any] = {}
    with _TURN, threadpool_limits(1):
        sample = plan.generate(rng, **plan.conditions[condition])
        for entry, method in plan.methods.items():
            result, fate = _attempt(method, sample)
            names = names_of(entry)
            fate["seconds"] /= len(names)
            fates |= dict.fromkeys(names, fate)
            if fate["status"] != "failed":
                one_each = result if isinstance(entry, tuple) else [result]
                results.update(zip(names, one_each, strict=True))
        outcomes = plan.compare(sample, results) if plan.compare else results
    taken = {*BOOKKEEPING, *plan.factors}
    return key, [
        {"method": name, **fate, **row}
        for name, fate in fates.items()
        for row in _rows(name, outcomes.get(name, {}), taken)
    ]


def replicate_on_worker(plan: Plan, seed: int, *key: int) -> tuple[Key, list[Row]]:
    """Every other worker is busy too, so a method's own parallel work would only queue."""
    with parallel_config(backend="sequential"):
        return replicate(plan, seed, *key)


def _attempt(method: Callable[[Any], Any], sample: Any) -> tuple[Any, Row]:
    """A fit that fails is a finding. Any other exception is a bug, and stops the study."""
    result, status, message, start = None, "ok", "", process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FitWarning)
        try:
            result = method(sample)
        except (LVError, np.linalg.LinAlgError, ArithmeticError) as error:
            status, message = "failed", str(error)
    for warning in caught:
        if not issubclass(warning.category, FitWarning):
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )
        elif status == "ok":
            message = str(warning.message)
            status = "unconverged" if "not converge" in message else "inadmissible"
    return result, {"status": status, "message": message, "seconds": process_time() - start}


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
