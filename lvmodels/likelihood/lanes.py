"""Sixteen numbers that kernels handle as one, which LLVM keeps in any processor's vector registers.

A loop over a few dozen nodes is too short for the compiler's own vectorising: it spends its time
entering and leaving the loop, and stores every partial sum. `Lanes` take `+`, `-`, `*` and `max`,
with each other and with floats.
"""

import math
import operator
from collections.abc import Callable
from ctypes import addressof, c_char
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from lvmodels.arrays import Floats

WIDTH = 16
_INDEX = ir.IntType(32)
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_ALIGNMENT = _INDEX(8)


class _Lanes(types.Type):
    """numba's name for the vector."""


_LANES = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def aligned(*shape: int) -> Floats:
    """An empty array that starts on a cache line, where lanes load twice as fast."""
    size = math.prod(shape)
    spare = np.empty(size + 7)
    start = -addressof(c_char.from_buffer(spare)) % 64 // 8  # quicker than `spare.ctypes.data`
    return spare[start : start + size].reshape(shape)


@intrinsic
def filled(_: Any, number: Any) -> Any:
    """One float in every lane."""
    return _LANES(types.float64), lambda _, builder, __, values: _spread(builder, values[0])


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """A contiguous array's entries from a tuple of indices on; 0 past the end of the last axis."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, is_whole, inside = _locate(context, builder, signature, values)
        lanes = cgutils.alloca_once(builder, _VECTOR)
        with builder.if_else(is_whole, likely=True) as (whole, partial):
            with whole:
                builder.store(builder.load(pointer, align=8), lanes)
            with partial:
                arguments = pointer, _ALIGNMENT, inside, _VECTOR(0.0)
                builder.store(_call(builder, "masked.load", _VECTOR, *arguments), lanes)
        return builder.load(lanes)

    return _LANES(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write the entries that `load` reads."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer, is_whole, inside = _locate(context, builder, signature, values)
        with builder.if_else(is_whole, likely=True) as (whole, partial):
            with whole:
                builder.store(values[2], pointer, align=8)
            with partial:
                arguments = values[2], pointer, _ALIGNMENT, inside
                _call(builder, "masked.store", ir.VoidType(), *arguments)

    return types.void(array, index, _LANES), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""
    return types.float64(_LANES), lambda _, builder, __, values: _fold(builder, _add, values[0])


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    """The largest of the lanes."""
    return types.float64(_LANES), lambda _, builder, __, values: _fold(builder, _max, values[0])


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any, Any]:
    """Where the lanes start, whether all lie inside the last axis, and which do."""
    kind, index_kinds = signature.args[:2]
    if kind.layout != "C" or kind.dtype != types.float64 or kind.ndim != len(index_kinds):
        raise TypeError(f"Lanes need a contiguous array of floats and all its indices, not {kind}.")
    array = context.make_array(kind)(context, builder, values[0])
    given = zip(cgutils.unpack_tuple(builder, values[1]), index_kinds, strict=True)
    indices = [context.cast(builder, value, of, types.intp) for value, of in given]
    pointer = cgutils.get_item_pointer(context, builder, kind, array, indices)
    n_left = builder.sub(builder.extract_value(array.shape, kind.ndim - 1), indices[-1])
    places = ir.VectorType(n_left.type, WIDTH)(list(range(WIDTH)))
    return (
        builder.bitcast(pointer, _VECTOR.as_pointer()),
        builder.icmp_signed(">=", n_left, n_left.type(WIDTH)),
        builder.icmp_signed("<", places, _spread(builder, n_left)),
    )


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64.p0")
    return builder.call(function, arguments)


def _picked(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(places))(places))


def _spread(builder: Any, value: Any) -> Any:
    """A number in every lane; a vector stays as it is."""
    if isinstance(value.type, ir.VectorType):
        return value
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, _INDEX(0))
    return _picked(builder, single, [0] * WIDTH)


def _fold(builder: Any, combine: Callable[..., Any], vector: Any) -> Any:
    while (half := vector.type.count // 2) > 0:
        halves = (_picked(builder, vector, list(range(at, at + half))) for at in (0, half))
        vector = combine(builder, *halves)
    return builder.extract_element(vector, _INDEX(0))


def _max(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", one, other), one, other)


def _define(combine: Callable[..., Any], *operations: Any) -> None:
    pairs = (_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return combine(builder, *(_spread(builder, value) for value in values))

    for operation in operations:
        type_callable(operation)(lambda _: lambda a, b: _LANES if (a, b) in pairs else None)
        for pair in pairs:
            lower_builtin(operation, *pair)(generate)


_add = ir.IRBuilder.fadd
_define(_add, operator.add, operator.iadd)
_define(ir.IRBuilder.fsub, operator.sub)
_define(ir.IRBuilder.fmul, operator.mul, operator.imul)
_define(_max, max)
