"""The kernels as PyTensor operations, which compile into the sampler's own numba function."""

from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from inspect import getsource
from typing import Any, ClassVar

import pytensor.tensor as pt
from numba.extending import overload
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from lvmodels.bayes import kernels, lines
from lvmodels.likelihood import gaussian, grid, lanes, mixture, sweeps

# PyTensor's disk cache cannot see that a kernel has changed, unless its key does.
_SOURCES = map(getsource, (kernels, lines, gaussian, grid, lanes, mixture, sweeps))
_VERSION = sha256("".join(_SOURCES).encode()).hexdigest()


def _floats(*ndims: int) -> tuple[tuple[str, int], ...]:
    return tuple(("float64", ndim) for ndim in ndims)


class KernelOp(Op):
    """Calls `kernel`, whose results have the `returns` dtypes and numbers of dimensions.

    The first result is differentiable in the first `n_varying` inputs, and the rest in nothing.
    """

    __props__ = ()
    kernel: ClassVar[Callable[..., Any]]
    returns: ClassVar[Sequence[tuple[str, int]]]
    n_varying: ClassVar[int] = 0

    @classmethod
    def on(cls, xp: Any) -> Callable[..., Any]:
        """The operation if `xp` is PyTensor, and the bare kernel if it is NumPy."""
        return cls() if xp is pt else partial(kernels.call, cls.kernel)

    def gradients(self, weights: Any, inputs: Any, outputs: Any) -> list[Any]:
        """Those of the first result's weighted sum, in the varying inputs."""
        return []

    def make_node(self, *inputs: Any) -> Apply:
        outputs = [pt.tensor(dtype=dtype, shape=(None,) * ndim) for dtype, ndim in self.returns]
        return Apply(self, [pt.as_tensor(value) for value in inputs], outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], storage: Sequence[list[Any]]) -> None:
        results = kernels.call(type(self).kernel, *inputs)
        for cell, result in zip(storage, results if len(storage) > 1 else [results], strict=True):
            cell[0] = result

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        outputs = range(len(node.outputs))
        return [[i < self.n_varying and o == 0 for o in outputs] for i in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        gradients = zip(self.gradients(cotangents[0], inputs, outputs), inputs, strict=False)
        shaped = [pt.specify_shape(gradient, of.type.shape) for gradient, of in gradients]
        return shaped + [disconnected_type() for _ in inputs[self.n_varying :]]


class DistinctRows(KernelOp):
    """See `kernels.distinct_rows`."""

    kernel, returns = kernels.distinct_rows, (("int64", 1), ("int64", 1))


class MissingPatterns(KernelOp):
    """See `kernels.missing_patterns`."""

    kernel, returns = kernels.missing_patterns, (("int64", 1), ("int64", 1))


class Design(KernelOp):
    """See `kernels.design`."""

    kernel, returns = kernels.design, (("uint32", 2), ("float64", 2))


class Knots(KernelOp):
    """See `lines.knots`."""

    kernel, returns = lines.knots, _floats(2)


class NodesInBall(KernelOp):
    """See `kernels.nodes_in_ball`. An integral does not depend on its nodes."""

    kernel, returns = kernels.nodes_in_ball, _floats(2, 1)


class NodesInRow(KernelOp):
    """See `kernels.nodes_in_row`."""

    kernel, returns = kernels.nodes_in_row, _floats(1, 1)


class ExpectedCounts(KernelOp):
    """See `kernels.expected_counts`."""

    kernel, returns = kernels.expected_counts, _floats(2)


class ClassTotals(KernelOp):
    """See `kernels.class_totals`."""

    kernel, returns = kernels.class_totals, _floats(3)


class NormalByCov(KernelOp):
    """See `gaussian.normal_by_cov`."""

    kernel, returns = gaussian.normal_by_cov, _floats(3)


class OnGrid(KernelOp):
    """See `kernels.on_grid`."""

    kernel, returns, n_varying = kernels.on_grid, _floats(1, 3), 1

    def gradients(self, weights: Any, inputs: Any, outputs: Any) -> list[Any]:
        table, rows, amounts, _ = inputs
        one_site = pt.zeros(rows.shape[1:], "uint32")
        return [ExpectedCounts()(weights, table, rows, amounts, one_site, outputs[1])]


class BySites(KernelOp):
    """See `kernels.by_sites`."""

    kernel, returns, n_varying = kernels.by_sites, _floats(1, 3, 2, 3, 3), 3

    def gradients(self, weights: Any, inputs: Any, outputs: Any) -> list[Any]:
        table, _, covs, classes, rows, amounts, sites, _ = inputs
        _, shares, by_mean, by_cov, _ = outputs
        return [
            ExpectedCounts()(weights, table, rows, amounts, sites, shares),
            weights[:, None] * by_mean,
            ClassTotals()(weights, by_cov, classes, covs),
        ]


class OneSite(BySites):
    """See `kernels.one_site`."""

    kernel = kernels.one_site


class LineGradients(KernelOp):
    """See `lines.line_gradients`."""

    kernel, returns = lines.line_gradients, _floats(2, 2, 2)


class AlongLines(KernelOp):
    """See `lines.along_lines`."""

    kernel, n_varying = lines.along_lines, 3
    returns = ("float64", 2), ("uint32", 2), ("float64", 2), ("uint32", 1)

    def gradients(self, weights: Any, inputs: Any, outputs: Any) -> list[Any]:
        return list(LineGradients()(weights, *inputs))


class Normal(KernelOp):
    """See `gaussian.normal_logliks`."""

    kernel, returns, n_varying = gaussian.normal_logliks, _floats(1, 2, 3), 2

    def gradients(self, weights: Any, inputs: Any, outputs: Any) -> list[Any]:
        return [-weights[:, None] * outputs[1], NormalByCov()(weights, *inputs[1:], *outputs[1:])]


def _uniform(arrays: Any) -> Any:
    """What `kernels.call` does to its arguments, in compiled code."""


@overload(_uniform)
def _uniform_in_numba(arrays):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    """Without annotations, since numba compares its signature with the lambdas'."""
    if not len(arrays):
        return lambda arrays: ()
    if arrays[0].mutable and arrays[0].layout == "C":
        return lambda arrays: arrays[:1] + _uniform(arrays[1:])
    return lambda arrays: (arrays[0].copy(),) + _uniform(arrays[1:])  # noqa: RUF005


@register_funcify_and_cache_key(KernelOp)
def _in_numba(op: KernelOp, **_: Any) -> tuple[Callable[..., Any], str]:
    kernel = type(op).kernel

    @numba_njit
    def call(*inputs: Any) -> Any:
        return kernel(*_uniform(inputs))

    return call, type(op).__name__ + _VERSION
