"""Graphs with their derivatives, compiled on first use for inputs of any shape."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import pullback
from pytensor.graph import vectorize_graph

from lvmodels.arrays import Floats
from lvmodels.compiling import compile_graph, in_float64
from lvmodels.graphs import pairs, structure
from lvmodels.spec.matrices import Matrices

_NDIMS = Matrices(2, 2, 2, 1, 2, 1, 1, 2, 2)


def _pullback(
    outputs: Sequence[Any], inputs: Sequence[Any], cotangents: Sequence[Any]
) -> list[Any]:
    # PyTensor drops what flows back into an output from another that was computed from it, which
    # also makes its own `pushforward` wrong here. Copies keep the outputs apart.
    copies = [output.copy() for output in outputs]
    return pullback(copies, list(inputs), cotangents, disconnected_inputs="ignore")


class Elementwise:
    """An elementwise graph with its derivatives in the first `n_varying` arguments.

    A call returns the value and those derivatives, stacked on a new first axis.
    """

    def __init__(self, graph: Callable[..., Any], n_inputs: int, n_varying: int) -> None:
        self.graph, self.n_inputs, self.n_varying = graph, n_inputs, n_varying
        self._function: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Floats:
        stacked = np.empty((self.n_inputs, *np.broadcast(*arguments).shape))
        for i, argument in enumerate(arguments):
            stacked[i] = argument
        self._function = self._function or self._build()
        outputs = self._function(*stacked.reshape(self.n_inputs, -1))
        return np.concatenate(outputs).reshape(len(outputs), *stacked.shape[1:])

    @in_float64()
    def _build(self) -> Callable[..., Any]:
        scalars = [pt.dscalar() for _ in range(self.n_inputs)]
        value = self.graph(*scalars)
        gradient = pt.grad(value, scalars[: self.n_varying])
        vectors = [pt.dvector() for _ in scalars]
        outputs = vectorize_graph([value, *gradient], dict(zip(scalars, vectors, strict=True)))
        return compile_graph(vectors, outputs)


class Structural:
    """A graph from a model's matrices, and constants of these ranks, to some arrays."""

    @in_float64()
    def __init__(self, graph: Callable[..., Sequence[Any]], ranks: Sequence[int] = ()) -> None:
        self._matrices = [pt.tensor(shape=(None,) * ndim) for ndim in _NDIMS]
        self._constants = [pt.tensor(shape=(None,) * ndim) for ndim in ranks]
        self._outputs = list(graph(Matrices(*self._matrices), *self._constants))
        self._linearise: Callable[..., Any] | None = None
        self._curve: Callable[..., Any] | None = None

    def linearised(
        self, matrices: Matrices, directions: Matrices, *constants: Floats
    ) -> tuple[Floats, ...]:
        """The outputs, then the derivative of each along every direction (the first axis)."""
        if self._linearise is None:
            self._linearise = self._build_linearised()
        return self._linearise(*matrices, *directions, *constants)

    @in_float64()
    def _build_linearised(self) -> Callable[..., Any]:
        one = [matrix.type() for matrix in self._matrices]
        many = [pt.tensor(shape=(None,) * (ndim + 1)) for ndim in _NDIMS]
        dummies = [output.zeros_like() for output in self._outputs]
        moved = _pullback(_pullback(self._outputs, self._matrices, dummies), dummies, one)
        jacobians = vectorize_graph(moved, dict(zip(one, many, strict=True)))
        inputs = [*self._matrices, *many, *self._constants]
        return compile_graph(inputs, self._outputs + jacobians)

    @in_float64()
    def _build_curvature(self) -> Callable[..., Any]:
        cotangents = [output.type() for output in self._outputs]
        one = [matrix.type() for matrix in self._matrices]
        gradient = _pullback(self._outputs, self._matrices, cotangents)
        product = _pullback(gradient, self._matrices, one)
        return compile_graph([*self._matrices, *one, *cotangents], product)

    def curvature(
        self, matrices: Matrices, directions: Matrices, weights: Sequence[Floats]
    ) -> Floats:
        """The Hessian, over the directions, of the outputs' sum under these weights."""
        if self._curve is None:
            self._curve = self._build_curvature()
        n = len(directions.loadings)
        weights = [np.ascontiguousarray(weight) for weight in weights]
        products = [self._curve(*matrices, *(d[i] for d in directions), *weights) for i in range(n)]
        hessian = np.zeros((n, n))
        for moved, direction in zip(zip(*products, strict=True), directions, strict=True):
            hessian += np.reshape(moved, (n, -1)) @ direction.reshape(n, -1).T
        return hessian


bivariate_cdf = Elementwise(pairs.bivariate_cdf, 3, 3)
polyserial_logp = Elementwise(pairs.polyserial_logp, 6, 5)
pearson_logp = Elementwise(pairs.pearson_logp, 7, 5)
implied_moments = Structural(structure.implied_moments)
standardised_moments = Structural(structure.standardised_moments, ranks=[1])


@cache
def site_form() -> Structural:
    """The form that expectation propagation takes, for any number of factors."""
    return Structural(structure.site_form, ranks=[2, 2, 2, 1])


@cache
def standard_form(n_dimensions: int) -> Structural:
    """The standard form of a model with one, two or three first-order factors."""
    return Structural(partial(structure.own_standard_form, n_dimensions=n_dimensions))
