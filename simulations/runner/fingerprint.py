"""A digest of a study's settings that is the same in every process, and changes when they do."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from pickle import PicklingError
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib

from lvmodels import Model

# Saved fingerprints name these functions by these modules, wherever they are defined now.
_SAVED_MODULES = {
    "compare": "lvmodels.analysis.compare",
    "from_item_parameters": "lvmodels.analysis.published",
    "grm": "lvmodels.model",
    "invariance": "lvmodels.analysis.compare",
    "load": "lvmodels.saving.loading",
    "marker_delta_scores": "forest.scale.linking",
    "pool_regression": "lvmodels.bayes.pooling",
    "read": "lvmodels.reading.reader",
    "rubin": "lvmodels.bayes.pooling",
    "twopl": "lvmodels.model",
}


def fingerprint(setting: Any) -> str:
    """Functions count with their code, the values they read and their own module's helpers."""
    return joblib.hash(repr(_describe(setting, ())))


def _describe(value: Any, callers: tuple[FunctionType, ...]) -> Any:
    describe = partial(_describe, callers=callers)
    match value:
        case FunctionType():
            if value in callers or (callers and value.__module__ != callers[-1].__module__):
                return _saved_module(value), value.__qualname__
            used = {
                n: value.__globals__[n] for n in _names(value.__code__) if n in value.__globals__
            }
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
            parts = value.__code__, value.__defaults__, value.__kwdefaults__, enclosed, used
            return _describe(parts, (*callers, value))
        case CodeType():
            return describe((value.co_code, value.co_consts, value.co_names))
        case MethodType():
            return describe((value.__func__, value.__self__))
        case partial():
            return describe((value.func, value.args, value.keywords))
        case ModuleType() | type():
            return value.__name__
        case Mapping():
            return describe(list(value.items()))
        case list() | tuple():
            return [describe(part) for part in value]
        case set() | frozenset():
            return sorted(repr(describe(part)) for part in value)
        case _ if is_dataclass(value):
            names = [field.name for field in fields(value) if field.init]
            if isinstance(value, Model) and value.family is None:
                names.remove("family")  # as in journals from before that option
            return describe([type(value), *(getattr(value, name) for name in names)])
    with suppress(PicklingError, TypeError):  # an open file or a lock is no setting
        return joblib.hash(value)
    return type(value).__name__


def _saved_module(function: FunctionType) -> str:
    module = function.__module__
    is_ours = str(module).startswith(("lvmodels.", "forest."))
    return _SAVED_MODULES.get(function.__qualname__, module) if is_ours else module


def _names(code: CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for nested in inner for name in _names(nested))]
