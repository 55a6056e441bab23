"""The kernels as PyTensor operations, which compile into the sampler's own numba function."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from inspect import getsource
from typing import Any, ClassVar

import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from lvmodels.bayes import kernels
from lvmodels.likelihood import mixture

# PyTensor's disk cache cannot see that a kernel has changed, unless its key does.
_VERSION = sha256((getsource(kernels) + getsource(mixture)).encode()).hexdigest()


class KernelOp(Op):
    """Calls `kernel`, whose results have the `returns` dtypes and numbers of dimensions."""

    __props__ = ()
    kernel: ClassVar[Callable[..., Any]]
    returns: ClassVar[Sequence[tuple[str, int]]]

    def make_node(self, *inputs: Any) -> Apply:
        outputs = [pt.tensor(dtype=dtype, shape=(None,) * ndim) for dtype, ndim in self.returns]
        return Apply(self, [pt.as_tensor(value) for value in inputs], outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], storage: Sequence[list[Any]]) -> None:
        results = type(self).kernel(*inputs)
        for cell, result in zip(storage, results if len(storage) > 1 else [results], strict=True):
            cell[0] = result


class ExpectedCounts(KernelOp):
    """See `kernels.expected_counts`."""

    kernel = kernels.expected_counts
    returns = (("float64", 3),)


class Mixture(KernelOp):
    """See `kernels.mixture`. The first output is differentiable in the tables."""

    kernel = kernels.mixture
    returns = (("float64", 1), ("float64", 2), ("uint32", 2), ("float64", 2), ("int64", 1))

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return _first_output_only(node, n_varying=1)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        tables, *data = inputs
        counts = ExpectedCounts()(cotangents[0], tables, *outputs[1:])
        return [pt.specify_shape(counts, tables.type.shape), *(disconnected_type() for _ in data)]


class NormalGradient(KernelOp):
    """See `kernels.normal_gradient`."""

    kernel = kernels.normal_gradient
    returns = (("float64", 2), ("float64", 3))


class Normal(KernelOp):
    """See `kernels.normal`. The first output is differentiable in the means and covariances."""

    kernel = kernels.normal
    returns = (("float64", 1), ("float64", 2), ("float64", 3), ("int64", 1))

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return _first_output_only(node, n_varying=2)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        means, covs, *data = inputs
        by_mean, by_cov = NormalGradient()(cotangents[0], covs, data[-1], *outputs[1:])
        return [
            pt.specify_shape(by_mean, means.type.shape),
            pt.specify_shape(by_cov, covs.type.shape),
            *(disconnected_type() for _ in data),
        ]


def _first_output_only(node: Apply, n_varying: int) -> list[list[bool]]:
    outputs = range(len(node.outputs))
    return [[i < n_varying and o == 0 for o in outputs] for i in range(len(node.inputs))]


@register_funcify_and_cache_key(KernelOp)
def _in_numba(op: KernelOp, **_: Any) -> tuple[Callable[..., Any], str]:
    kernel = type(op).kernel

    @numba_njit
    def call(*inputs: Any) -> Any:
        return kernel(*inputs)

    return call, type(op).__name__ + _VERSION
