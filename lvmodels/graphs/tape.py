"""A graph of arrays and its derivatives, as lists of steps on single numbers that one kernel runs.

On a model's small matrices, NumPy would spend its time on starting each operation and on the
directions' zeros. So the graph is evaluated once for each set of shapes, on arrays that hold
places in a memory instead of numbers. The graph must be linear in the directions.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np

from lvmodels.arrays import Floats, Ints, kernel
from lvmodels.graphs.operations import Operations

_MOST_TERMS = 100_000  # beyond which NumPy's matrix products are quicker
_LANES = 32  # directions that are followed at once
# No graph has these types, so they tell places from constants, and what directions move.
_VALUE, _MOVE = np.dtype(np.uint32), np.dtype(np.uint64)
_SUM_OF_PRODUCTS, _DIVIDE, _POWER, _AT_MOST = range(4)
_CODES = {np.multiply: _SUM_OF_PRODUCTS, np.divide: _DIVIDE, np.power: _POWER}
_CODES[np.less_equal] = _AT_MOST


class Tape(Operations):
    """`evaluate` for inputs of these shapes. Raises NotImplementedError if NumPy should do it.

    The inputs that are `moving` come with directions on a first axis, which `shapes` leaves out.
    """

    def __init__(
        self, evaluate: Callable[..., list], shapes: Sequence[tuple], moving: Sequence[bool]
    ) -> None:
        self._size = self._n_terms = 0
        self._constants: dict[float, int] = {}
        self._recorded: dict[np.dtype, list[tuple[tuple, Ints]]] = {_VALUE: [], _MOVE: []}
        self._spend(sum(map(math.prod, shapes)))
        inputs = [self._new(s, _MOVE if m else _VALUE) for s, m in zip(shapes, moving, strict=True)]
        given = [(places.size, places.dtype == _MOVE) for places in inputs]
        outputs = [self.entries(output) for output in evaluate(self, *inputs)]
        taken = [(places.size, places.dtype == _MOVE) for places in outputs]
        self._shapes = [(places.shape, places.dtype == _MOVE) for places in outputs]
        memory = np.zeros(self._size)
        memory[list(self._constants.values())] = list(self._constants)
        self._program = (
            memory,
            *_packed(self._recorded.pop(_VALUE)),
            *_packed(self._recorded.pop(_MOVE)),
            np.array(given, np.uint32),
            np.array(taken, np.uint32),
            np.concatenate(outputs, axis=None).astype(np.uint32),
        )

    def along(self, n_directions: int) -> Callable[[Sequence[Floats]], list[Floats]]:
        """The function from inputs with so many directions to the outputs."""
        shapes = [(n_directions, *shape) if moves else shape for shape, moves in self._shapes]
        ends = [0, *accumulate(map(math.prod, shapes))]
        parts = list(zip(starmap(slice, pairwise(ends)), shapes, strict=True))

        def run(inputs: Sequence[Floats]) -> list[Floats]:
            flat = np.zeros(ends[-1])
            _run(np.concatenate(inputs, None, dtype=float), n_directions, flat, *self._program)
            return [flat[part].reshape(shape) for part, shape in parts]

        return run

    def entries(self, array: Any) -> Any:
        if _holds_places(array):
            return array
        values, which = np.unique(array, return_inverse=True)
        for value in values.tolist():
            if value not in self._constants:
                self._constants[value] = int(self._new((), _VALUE))
        return np.array([self._constants[value] for value in values.tolist()], _VALUE)[which]

    def apply(self, ufunc: np.ufunc, *arguments: Any) -> Any:
        if not any(map(_holds_places, arguments)):
            return ufunc(*arguments)
        if ufunc is np.negative:
            return self.apply(np.multiply, *arguments, -1.0)
        if ufunc not in (np.add, np.subtract, *_CODES):
            raise NotImplementedError
        left, right = map(self.entries, arguments)
        if ufunc is np.divide and left.dtype == _MOVE:
            return self.apply(np.multiply, left, self.apply(np.divide, 1.0, right))
        if ufunc in _CODES:
            return self._record(_CODES[ufunc], left[..., None], right[..., None])
        terms = np.stack(np.broadcast_arrays(left, right), axis=-1)
        signs = self.entries([1.0, 1.0 if ufunc is np.add else -1.0])
        return self._record(_SUM_OF_PRODUCTS, terms, signs)

    def matmul(self, left: Any, right: Any) -> Any:
        rows, columns = self.entries(left), self.entries(right).mT
        return self._record(_SUM_OF_PRODUCTS, rows[..., :, None, :], columns[..., None, :, :])

    def sum(self, array: Any, axes: tuple[int, ...]) -> Any:
        terms = np.moveaxis(self.entries(array), axes, range(-len(axes), 0))
        shape, summed = terms.shape[: -len(axes)], terms.shape[-len(axes) :]
        terms = terms.reshape(*shape, math.prod(summed))
        return self._record(_SUM_OF_PRODUCTS, terms, self.entries(1.0))

    def _record(self, code: int, left: Ints, right: Ints) -> Ints:
        """The places of a step's results. The operands' last axis holds the terms of each."""
        if right.dtype == _MOVE:
            left, right = right, left
        if right.dtype == _MOVE or (left.dtype == _MOVE and code != _SUM_OF_PRODUCTS):
            raise NotImplementedError  # not linear
        both = np.broadcast(left, right)
        self._spend(both.size)
        pairs = np.empty((*both.shape, 2), np.uint32)
        pairs[..., 0], pairs[..., 1] = left, right
        first, results = self._size, self._new(both.shape[:-1], left.dtype)
        step = code, first, self._size, both.shape[-1]
        self._recorded[left.dtype].append((step, pairs.reshape(-1, 2)))
        return results

    def _new(self, shape: tuple[int, ...], kind: np.dtype) -> Ints:
        first, self._size = self._size, self._size + math.prod(shape)
        return np.arange(first, self._size, dtype=kind).reshape(shape)

    def _spend(self, n_terms: int) -> None:
        self._n_terms += n_terms
        if self._n_terms > _MOST_TERMS:
            raise NotImplementedError


def _holds_places(array: Any) -> bool:
    return hasattr(array, "dtype") and array.dtype in (_VALUE, _MOVE)


def _packed(recorded: list[tuple[tuple, Ints]]) -> tuple[Ints, Ints]:
    steps = np.array([step for step, _ in recorded], np.uint32).reshape(-1, 4)
    return steps, np.vstack([np.empty((0, 2), np.uint32), *(pairs for _, pairs in recorded)])


@kernel
def _run(
    inputs: Floats,
    n_directions: int,
    outputs: Floats,
    constants: Floats,
    value_steps: Ints,
    value_pairs: Ints,
    move_steps: Ints,
    move_pairs: Ints,
    given: Ints,
    taken: Ints,
    results: Ints,
) -> None:
    """A step is a code, the range of places to fill, and how many pairs of operands each takes.

    `given` and `taken` hold each input's and output's size, and whether it moves. A place that
    these directions move has a row of `lanes`; the `rows` of the others are 0.
    """
    memory, rows = np.empty(len(constants)), np.empty(len(constants), np.uint32)
    lanes = np.empty((len(constants) + 1, _LANES))
    for place in range(len(constants)):
        memory[place] = constants[place]
    for first in range(0, max(n_directions, 1), _LANES):
        width = min(_LANES, n_directions - first)
        for place in range(len(rows)):
            rows[place] = 0
        n_rows = at = start = 0
        for k in range(len(given)):
            size, moves = given[k, 0], given[k, 1]
            for lane in range(width if moves else 1):
                offset = np.uint64(at + (first + lane) * size * moves)
                for j in range(size):
                    value = inputs[offset + np.uint64(j)]
                    if value == 0:
                        continue
                    if not moves:
                        memory[start + j] = value
                        continue
                    if not rows[start + j]:
                        rows[start + j] = n_rows = n_rows + 1
                        for other in range(width):
                            lanes[n_rows, other] = 0.0
                    lanes[rows[start + j], lane] = value
            at += size * (n_directions if moves else 1)
            start += size

        pair = np.uint64(0)  # unsigned indices need no check for wrapping round
        for k in range(0 if first else len(value_steps)):
            code = value_steps[k, 0]
            for place in range(value_steps[k, 1], value_steps[k, 2]):
                total = 0.0
                for _ in range(value_steps[k, 3]):
                    left, right = memory[value_pairs[pair, 0]], memory[value_pairs[pair, 1]]
                    pair += np.uint64(1)
                    if code == _SUM_OF_PRODUCTS:
                        total += left * right
                    elif code == _DIVIDE:
                        total = left / right
                    elif code == _POWER:
                        total = left**right
                    elif left <= right:
                        total = 1.0
                memory[place] = total

        pair = np.uint64(0)
        for k in range(len(move_steps)):
            for place in range(move_steps[k, 1], move_steps[k, 2]):
                row = 0
                for _ in range(move_steps[k, 3]):
                    source, factor = rows[move_pairs[pair, 0]], memory[move_pairs[pair, 1]]
                    pair += np.uint64(1)
                    if not source or factor == 0:
                        continue
                    if row:
                        for lane in range(width):
                            lanes[row, lane] += factor * lanes[source, lane]
                    else:
                        rows[place] = row = n_rows = n_rows + 1
                        for lane in range(width):
                            lanes[row, lane] = factor * lanes[source, lane]

        at = start = 0
        for k in range(len(taken)):
            size, moves = taken[k, 0], taken[k, 1]
            for j in range(size):
                place = results[start + j]
                if not moves:
                    outputs[at + j] = memory[place]
                elif rows[place]:
                    for lane in range(width):
                        outputs[at + (first + lane) * size + j] = lanes[rows[place], lane]
            at += size * (n_directions if moves else 1)
            start += size
