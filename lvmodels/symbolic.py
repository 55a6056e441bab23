"""`pytensor.tensor`, imported only when a graph is built. Most runs build none."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("_"):  # as when `inspect` looks through all modules
        raise AttributeError(name)
    return getattr(import_module("pytensor.tensor"), name)
