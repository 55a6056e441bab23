"""Graphs with their derivatives, for inputs of any shape."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from lvmodels import symbolic as pt
from lvmodels.arrays import Floats
from lvmodels.graphs import pairs, structure
from lvmodels.graphs.functions import ArrayFunction, DirectionalFunction, ScalarFunction
from lvmodels.spec.matrices import Matrices

type Graph = Callable[..., Any]

_NDIMS = Matrices(2, 2, 2, 1, 2, 1, 1, 2, 2)
_DIRECTIONS = range(len(_NDIMS), 2 * len(_NDIMS))  # among the arguments


def pullback(outputs: Sequence[Any], inputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
    """The gradient in the inputs, of the outputs' sum under these weights."""
    from pytensor import gradient

    # PyTensor drops what flows back into an output from another that was computed from it, which
    # also makes its own `pushforward` wrong here. Copies keep the outputs apart.
    copies = [output.copy() for output in outputs]
    return gradient.pullback(copies, list(inputs), cotangents, disconnected_inputs="ignore")


class Elementwise:
    """An elementwise graph with its derivatives in the first `n_varying` arguments.

    A call returns the value and those derivatives, stacked on a new first axis.
    """

    def __init__(self, graph: Graph, n_inputs: int, n_varying: int) -> None:
        self.n_inputs = n_inputs
        self._function = ScalarFunction(_with_gradient, graph, n_inputs, n_varying)

    def __call__(self, *arguments: Any) -> Floats:
        stacked = np.empty((self.n_inputs, *np.broadcast(*arguments).shape))
        for i, argument in enumerate(arguments):
            stacked[i] = argument
        outputs = self._function(stacked.reshape(self.n_inputs, -1))
        return outputs.reshape(len(outputs), *stacked.shape[1:])


class Structural:
    """A graph from a model's matrices, and constants of these ranks, to some arrays."""

    def __init__(self, graph: Graph, ranks: Sequence[int] = ()) -> None:
        self._linearise = DirectionalFunction(_DIRECTIONS, _linearised, graph, ranks)
        self._curve = DirectionalFunction(_DIRECTIONS, _curved, graph)
        self._pull = ArrayFunction(_pulled, graph, ranks)

    def linearised(
        self, matrices: Matrices, directions: Matrices, *constants: Floats
    ) -> list[Floats]:
        """The outputs, then the derivative of each along every direction (the first axis)."""
        return self._linearise(*matrices, *directions, *constants)

    def gradient(
        self, matrices: Matrices, weights: Sequence[Floats], *constants: Floats
    ) -> Matrices:
        """Of the outputs' sum under these weights."""
        return Matrices(*self._pull(*matrices, *weights, *constants))

    def curvature(
        self, matrices: Matrices, directions: Matrices, weights: Sequence[Floats]
    ) -> Floats:
        """The Hessian, over the directions, of the outputs' sum under these weights."""
        n = len(directions.loadings)
        products = self._curve(*matrices, *directions, *weights)
        hessian = np.zeros((n, n))
        for moved, direction in zip(products, directions, strict=True):
            if n and moved.ndim == direction.ndim:  # what no direction moves is zero
                hessian += moved.reshape(n, -1) @ direction.reshape(n, -1).T
        return hessian


def _with_gradient(graph: Graph, n_inputs: int, n_varying: int) -> tuple[list, list, list]:
    scalars = [pt.dscalar() for _ in range(n_inputs)]
    value = graph(*scalars)
    return scalars, [], [value, *pt.grad(value, scalars[:n_varying])]


def _linearised(graph: Graph, ranks: Sequence[int]) -> tuple[list, list]:
    matrices, direction, constants = _tensors(_NDIMS), _tensors(_NDIMS), _tensors(ranks)
    outputs = list(graph(Matrices(*matrices), *constants))
    dummies = [output.zeros_like() for output in outputs]
    moved = pullback(pullback(outputs, matrices, dummies), dummies, direction)
    return [*matrices, *direction, *constants], outputs + moved


def _pulled(graph: Graph, ranks: Sequence[int]) -> tuple[list, list]:
    matrices, constants = _tensors(_NDIMS), _tensors(ranks)
    outputs = graph(Matrices(*matrices), *constants)
    weights = [output.type() for output in outputs]
    return [*matrices, *weights, *constants], pullback(outputs, matrices, weights)


def _curved(graph: Graph) -> tuple[list, list]:
    matrices, direction = _tensors(_NDIMS), _tensors(_NDIMS)
    outputs = graph(Matrices(*matrices))
    weights = [output.type() for output in outputs]
    gradient = pullback(outputs, matrices, weights)
    return [*matrices, *direction, *weights], pullback(gradient, matrices, direction)


def _tensors(ranks: Sequence[int]) -> list[Any]:
    return [pt.tensor(shape=(None,) * rank) for rank in ranks]


bivariate_cdf = Elementwise(pairs.bivariate_cdf, 3, 3)
polyserial_logp = Elementwise(pairs.polyserial_logp, 6, 5)
pearson_logp = Elementwise(pairs.pearson_logp, 7, 5)
standardised_moments = Structural(structure.standardised_moments, ranks=[1])


@cache
def site_form() -> Structural:
    """The form that expectation propagation takes, for any number of factors."""
    return Structural(structure.site_form, ranks=[2, 2, 2, 1])


@cache
def standard_form(n_dimensions: int) -> Structural:
    """The standard form of a model with one, two or three first-order factors."""
    return Structural(partial(structure.own_standard_form, n_dimensions=n_dimensions))
