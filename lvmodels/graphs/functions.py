"""Graphs as functions of NumPy arrays. PyTensor builds each on first use, once per computer."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import compress
from types import ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite.binding import add_symbol
from numba.extending import get_cython_function_address

from lvmodels import symbolic as pt
from lvmodels.arrays import Floats, kernel_options
from lvmodels.graphs import elementary, stored
from lvmodels.graphs.operations import Operations, filled
from lvmodels.graphs.tape import Tape

_NAMES = {"np": np, "math": math, "inf": math.inf, "nan": math.nan, "filled": filled}
_NAMES |= {"elementary": elementary}
_NUMPY, _NONE = Operations(), np.empty(0)
_CELLS_AT_ONCE = 2**19


class ArrayFunction:
    """The graph whose inputs and outputs `build(*settings)` returns.

    Arguments may have further axes in front, which broadcast. An output has those of the arguments
    that it depends on.
    """

    def __init__(self, build: Callable[..., tuple[Sequence, Sequence]], *settings: Any) -> None:
        self._build = partial(build, *settings)

    def __call__(self, *arguments: Floats) -> list[Floats]:
        return self._by_numpy([arguments[k] for k in self._written.USED])

    def _by_numpy(self, inputs: Sequence[Floats]) -> list[Floats]:
        with np.errstate(all="ignore"):
            return [np.asarray(o, order="C") for o in self._written.evaluate(_NUMPY, *inputs)]

    @cached_property
    def _written(self) -> ModuleType:
        return stored.module_of(stored.remembered(self._write, self._build), _NAMES)

    def _write(self) -> str:
        from lvmodels.compiling import in_float64
        from lvmodels.graphs.writing import array_source

        with in_float64():
            return array_source(*self._build())


class DirectionalFunction(ArrayFunction):
    """A graph that is linear in the `moving` arguments, which have directions on a first axis."""

    def __init__(self, moving: range, build: Callable[..., Any], *settings: Any) -> None:
        super().__init__(build, *settings)
        self._moving = moving
        self._tape, self._runner = lru_cache(16)(self._record), lru_cache(32)(self._choose)

    def __call__(self, *arguments: Floats) -> list[Floats]:
        inputs = [arguments[k] for k in self._written.USED]
        return self._runner(*[array.shape for array in inputs])(inputs)

    def _choose(self, *shapes: tuple[int, ...]) -> Callable[[Sequence[Floats]], list[Floats]]:
        moving = tuple(k in self._moving for k in self._written.USED)
        tape = self._tape(tuple(s[m:] for s, m in zip(shapes, moving, strict=True)), moving)
        return tape.along(shapes[moving.index(True)][0]) if tape else self._in_runs

    def _in_runs(self, inputs: Sequence[Floats]) -> list[Floats]:
        """A few directions at a time, as each takes many arrays as large as the matrices."""
        moving = [k in self._moving for k in self._written.USED]
        n = len(inputs[moving.index(True)])
        size = max(_CELLS_AT_ONCE * n // max(1, *(a.size for a in compress(inputs, moving))), 1)
        if n <= size:
            return self._by_numpy(inputs)

        def along(run: slice) -> list[Floats]:
            return self._by_numpy([a[run] if m else a for a, m in zip(inputs, moving, strict=True)])

        # Only what the directions move changes its shape with their number.
        outputs, moved = along(slice(1)), list[int]()
        for k, (one, two) in enumerate(zip(outputs.copy(), along(slice(2)), strict=True)):
            if one.shape != two.shape:
                outputs[k] = np.empty((n, *one.shape[1:]))
                moved.append(k)
        for start in range(0, n, size):
            of_run = along(run := slice(start, start + size))
            for k in moved:
                outputs[k][run] = of_run[k]
        return outputs

    def _record(self, shapes: Sequence[tuple], moving: Sequence[bool]) -> Tape | None:
        try:
            return Tape(self._written.evaluate, shapes, moving)
        except NotImplementedError:
            return None


class ScalarFunction:
    """A graph of scalars, for any number of cases.

    `build(*settings)` returns the inputs that vary by case, those that do not, and the outputs.
    """

    def __init__(self, build: Callable[..., tuple[list, list, list]], *settings: Any) -> None:
        self._build = partial(build, *settings)

    def __call__(self, varying: Floats, fixed: Floats = _NONE) -> Floats:
        """Outputs x cases, from contiguous inputs x cases."""
        n_outputs, loop = self._compiled
        outputs = np.empty((n_outputs, varying.shape[1]))
        loop(varying, fixed, outputs)
        return outputs

    @cached_property
    def _compiled(self) -> tuple[int, Callable[..., None]]:
        try:
            source = stored.remembered(self._write, self._build)
        except NotImplementedError:
            return self._compile_by_pytensor()
        special = {"owens_t": _owens_t()} if "owens_t" in source else {}
        module = stored.module_of(source, _NAMES | special, on_disk=True)
        options = kernel_options | {"cache": hasattr(module, "__file__")}
        return module.N_OUTPUTS, numba.njit(**options)(module.loop)

    def _write(self) -> str:
        from lvmodels.compiling import in_float64
        from lvmodels.graphs.writing import loop_source

        with in_float64():
            return loop_source(*self._build())

    def _compile_by_pytensor(self) -> tuple[int, Callable[..., None]]:
        """For a family whose graph uses operations that ours do not."""
        from pytensor.graph import vectorize_graph

        from lvmodels.compiling import compile_graph, in_float64

        with in_float64():
            scalars, constants, results = self._build()
            rows = {scalar: pt.dvector() for scalar in scalars}
            function = compile_graph([*rows.values(), *constants], vectorize_graph(results, rows))

        def loop(varying: Floats, fixed: Floats, outputs: Floats) -> None:
            values = function(*varying, *map(np.asarray, fixed[: len(constants)]))
            for output, value in zip(outputs, values, strict=True):
                output[:] = value

        return len(results), loop


def _owens_t() -> Any:
    """SciPy's, linked by name: numba caches no code that holds an address. Cython adds a flag."""
    address = get_cython_function_address("scipy.special.cython_special", "owens_t")
    add_symbol("lvmodels_owens_t", address)
    signature = numba.float64(numba.float64, numba.float64, numba.intc)
    return numba.types.ExternalFunction("lvmodels_owens_t", signature)
