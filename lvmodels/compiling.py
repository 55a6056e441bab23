"""Building and compiling PyTensor graphs, whatever the user's own PyTensor settings are."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pytensor
from pytensor.compile import get_mode

import lvmodels.arrays  # noqa: F401  (PyTensor's cache is numba's, which this hardens)

# Merging exponentials would keep second derivatives from reusing those of the first.
MODE = get_mode("NUMBA").excluding("local_mul_exp_to_exp_add")


@contextmanager
def in_float64() -> Iterator[None]:
    """Wrap, or decorate, whatever builds a graph: `floatX` sets the precision of its constants."""
    with pytensor.config.change_flags(floatX="float64", warn_float64="ignore"):
        yield


@in_float64()
def compile_graph(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., Any]:
    """A function of contiguous arrays of exactly the inputs' types, cached on disk."""
    function = pytensor.function(inputs, outputs, mode=MODE, on_unused_input="ignore")
    # The bare numba function checks nothing, but is twice as quick on a forest's small models.
    return function.vm.jit_fn
