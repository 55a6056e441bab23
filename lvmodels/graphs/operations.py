"""What the written form of a graph of arrays calls, on NumPy arrays."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np


class Operations:
    """An array's last `ndim` axes are those of the graph. Any before them broadcast."""

    apply: Any = staticmethod(operator.call)

    def sum(self, array: Any, axes: tuple[int, ...]) -> Any:
        """Along a short last axis, a product is several times as quick as NumPy's sum."""
        if axes == (-1,):
            return self.matmul(array, np.ones((array.shape[-1], 1)))[..., 0]
        return array.sum(axes)

    def matmul(self, left: Any, right: Any) -> Any:
        """`left @ right`, as one product and not a stack of them where that needs no copy."""
        is_shared = 0 < right.size == right.shape[-2] * right.shape[-1] and right.ndim <= left.ndim
        if is_shared and left.ndim > 2 and left.flags.c_contiguous:
            product = left.reshape(-1, left.shape[-1]) @ right.reshape(right.shape[-2:])
            return product.reshape(*left.shape[:-1], right.shape[-1])
        return left @ right

    def increased(self, whole: Any, ndim: int, index: tuple, part: Any, part_ndim: int) -> Any:
        """A copy of `whole`, with `part` added at the index."""
        in_front = np.broadcast_shapes(_in_front(whole, ndim), _in_front(part, part_ndim))
        whole, part = self.entries(whole), self.entries(part)
        result = np.empty(in_front + whole.shape[-ndim:], np.result_type(whole, part))
        result[...] = whole
        result[index] = self.apply(np.add, result[index], part)
        return result

    def joined(self, parts: Sequence[Any], ndim: int, axis: int) -> Any:
        """The parts side by side."""
        in_front = np.broadcast_shapes(*(_in_front(part, ndim) for part in parts))
        parts = [np.broadcast_to(self.entries(p), in_front + p.shape[-ndim:]) for p in parts]
        return np.concatenate(parts, axis)

    def entries(self, array: Any) -> Any:
        """An array, or a constant of the graph, in the form that the operations return."""
        return np.asarray(array, float)


def filled(like: Any, value: Any) -> Any:
    """`value`, broadcast against `like`."""
    return np.full(np.broadcast(like, value).shape, value)


def _in_front(array: Any, ndim: int) -> tuple[int, ...]:
    return np.shape(array)[: np.ndim(array) - ndim]
