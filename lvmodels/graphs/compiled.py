"""Graphs with their derivatives, compiled on first use for inputs of any shape."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import pullback
from pytensor.graph import vectorize_graph

from lvmodels.arrays import Floats
from lvmodels.compiling import compile_graph, in_float64
from lvmodels.graphs import cells, structure
from lvmodels.spec.matrices import Matrices

_NDIMS = Matrices(2, 2, 2, 1, 2, 1, 1, 2)


def _pullback(
    outputs: Sequence[Any], inputs: Sequence[Any], cotangents: Sequence[Any]
) -> list[Any]:
    # PyTensor drops what flows back into an output from another that was computed from it, which
    # also makes its own `pushforward` wrong here. Copies keep the outputs apart.
    copies = [output.copy() for output in outputs]
    return pullback(copies, list(inputs), cotangents, disconnected_inputs="ignore")


class Elementwise:
    """An elementwise graph with its derivatives in the first `n_varying` arguments.

    A call returns the value, the first derivatives and, if `order` is 2, the upper triangle of
    the second, stacked on a new first axis.
    """

    def __init__(
        self, graph: Callable[..., Any], n_inputs: int, n_varying: int, order: int
    ) -> None:
        self.graph, self.n_inputs, self.n_varying, self.order = graph, n_inputs, n_varying, order
        self._function: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Floats:
        stacked = np.empty((self.n_inputs, *np.broadcast(*arguments).shape))
        for i, argument in enumerate(arguments):
            stacked[i] = argument
        return self.of_stacked(stacked)

    def of_stacked(self, arguments: Floats) -> Floats:
        """The same, for arguments that are the rows of one array."""
        self._function = self._function or self._build()
        outputs = self._function(*np.ascontiguousarray(arguments).reshape(self.n_inputs, -1))
        return np.concatenate(outputs).reshape(len(outputs), *arguments.shape[1:])

    @in_float64()
    def _build(self) -> Callable[..., Any]:
        scalars = [pt.dscalar() for _ in range(self.n_inputs)]
        varying = scalars[: self.n_varying]
        value = self.graph(*scalars)
        first = pt.grad(value, varying) if varying else []
        pairs = combinations_with_replacement(range(self.n_varying), 2) if self.order == 2 else ()
        second = [pt.grad(first[i], varying[j]) for i, j in pairs]
        vectors = [pt.dvector() for _ in scalars]
        outputs = vectorize_graph(
            [value, *first, *second], dict(zip(scalars, vectors, strict=True))
        )
        return compile_graph(vectors, outputs)


class Structural:
    """A graph from a model's matrices, and any constant vectors, to two arrays."""

    @in_float64()
    def __init__(self, graph: Callable[..., tuple[Any, Any]], n_constants: int = 0) -> None:
        self._matrices = [pt.tensor(shape=(None,) * ndim) for ndim in _NDIMS]
        self._constants = [pt.dvector() for _ in range(n_constants)]
        self._outputs = list(graph(Matrices(*self._matrices), *self._constants))
        self._linearise: Callable[..., Any] | None = None
        self._curve: Callable[..., Any] | None = None

    def linearised(
        self, matrices: Matrices, directions: Matrices, *constants: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Both outputs, then the derivative of each along every direction (the first axis)."""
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


category_logp = {
    link: Elementwise(partial(cells.category_logp, link), 2, 2, order=2)
    for link in ("probit", "logit")
}
category_logp_only = {
    link: Elementwise(partial(cells.category_logp, link), 2, 0, order=0)
    for link in ("probit", "logit")
}
numeric_coefficient = Elementwise(cells.numeric_coefficient, 3, 2, order=2)
bivariate_cdf = Elementwise(cells.bivariate_cdf, 3, 3, order=1)
polyserial_logp = Elementwise(cells.polyserial_logp, 6, 5, order=1)
pearson_logp = Elementwise(cells.pearson_logp, 7, 5, order=1)
implied_moments = Structural(structure.implied_moments)
standardised_moments = Structural(structure.standardised_moments, n_constants=1)


@cache
def standard_form(n_dimensions: int) -> Structural:
    """The standard form of a model with one, two or three first-order factors."""
    return Structural(partial(structure.own_standard_form, n_dimensions=n_dimensions))
