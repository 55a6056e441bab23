"""The `pm.Model` under construction: its names, and the numbers that other data would change."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt

from lvmodels.bayes.free import scoped
from lvmodels.errors import ModelError


class Workspace:
    """Adds to the current `pm.Model`, under that model's name.

    Models with equal `structure` differ only in their `inputs`, so one compilation serves them all.
    It is None unless that is asked for, or if the model holds what cannot be compared.
    """

    def __init__(self, is_reusable: bool = False) -> None:
        self.model = pm.modelcontext(None)
        self.inputs: list[Any] = []
        self.structure: list[Hashable] | None = [] if is_reusable else None

    def name(self, name: str) -> str:
        """A variable's or dimension's full name."""
        return scoped(self.model.prefix, name)

    def note(self, *facts: Hashable) -> None:
        """Record what shapes the graph."""
        if self.structure is not None:
            self.structure += facts

    def dimension(self, name: str, labels: Sequence[Any] | pd.Index) -> str:
        """Add a dimension, unless the user has the same one already; return its full name."""
        name = self.name(name)
        if name not in self.model.coords:
            self.model.add_coord(name, labels)
        elif not self.has_dimension(name, labels):
            theirs = self.model.coords[name] or range(self.model.dim_lengths[name].eval())
            raise ModelError(
                f"The model's dimension {name!r} has the shape {_described(theirs)}, but these "
                f"data give it {_described(labels)}. Use the same labels, or give each scale a "
                "model of its own: with pm.Model(name='scale')."
            )
        return name

    def has_dimension(self, name: str, labels: Sequence[Any] | pd.Index) -> bool:
        """Whether the model has this dimension with these labels."""
        return list(self.model.coords.get(self.name(name)) or ()) == list(labels)

    def numbers(self, values: Any) -> Any:
        """Values that are no part of the compiled code, if that is to be reused."""
        if self.structure is None:  # PyMC's predictive sampler would take an input for changed data
            return pt.as_tensor(np.array(values, float))
        values, name = np.array(values, float), self.name(f"lvmodels_{len(self.inputs)}")
        self.note(values.shape)
        self.inputs.append(pytensor.shared(values, name, shape=values.shape))
        return self.inputs[-1]

    def data(self, name: str, values: np.ndarray, *dims: str) -> Any:
        """The same for values that the user sees, and that may change in number."""
        self.inputs.append(pm.Data(name, values, dims=dims))
        return self.inputs[-1]


def _described(labels: Sequence[Any] | pd.Index) -> str:
    return f"({len(labels)},), from {str(labels[0])!r} to {str(labels[-1])!r}"
