"""PyTensor graphs written out as Python, which runs without PyTensor.

PyTensor's own compiler takes ten seconds or more over a graph of matrices, and has to build and
rewrite every graph again in each process before it can look in its cache.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pytensor.graph import FunctionGraph
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.subtensor import indices_from_subtensor

from lvmodels.compiling import MODE

_OPERATORS = {"Add": "+", "Sub": "-", "Mul": "*", "TrueDiv": "/", "Pow": "**"}
_OPERATORS |= {"LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "EQ": "==", "NEQ": "!="}
_FORMULAS = {
    "Neg": "-{0}",
    "Sqr": "{0} * {0}",
    "Reciprocal": "1.0 / {0}",
    "Second": "{1}",
    "ScalarFromTensor": "{0}",
    "TensorFromScalar": "{0}",
    "Switch": "{1} if {0} else {2}",
    "Sigmoid": "1.0 / (1.0 + elementary.exp(-{0}))",
    "Softplus": "({0} if {0} > 0.0 else 0.0) + elementary.log(1.0 + elementary.exp(-abs({0})))",
    "Owens_t": "owens_t({0}, {1}, 0)",
}
_FORMULAS |= {name: f"math.{name.lower()}({{0}})" for name in ("Sqrt", "Expm1", "Log1p", "Erf")}
_FORMULAS |= {name: f"elementary.{name.lower()}({{0}})" for name in ("Exp", "Log", "Erfc")}

# With more outputs the compiler gives up proving that they do not overlap, and so does not
# vectorise. They then pass through one array, at distances that it knows.
_MOST_DIRECT_OUTPUTS, _RUN = 8, 128
_IN_RUNS = """\
    run = np.empty(len(outputs) * {run})
    for first in range(0, varying.shape[1], {run}):
        start, size = np.uint64(first), np.uint64(min({run}, varying.shape[1] - first))
        for at in range(size):
            i = start + at
{body}\
        for k in range(len(outputs)):
            for at in range(size):
                outputs[k, start + at] = run[np.uint64(k * {run}) + at]
"""


def loop_source(varying: Sequence[Any], fixed: Sequence[Any], outputs: Sequence[Any]) -> str:
    """A graph of scalars as a loop for numba, over the columns of `varying` and `outputs`."""
    graph = FunctionGraph([*varying, *fixed], list(outputs), clone=True)
    MODE.excluding("fusion", "inplace").optimizer.rewrite(graph)
    places = [f"varying[{k}, i]" for k in range(len(varying))]
    places += [f"fixed[{k}]" for k in range(len(fixed))]
    body = [f"x{k} = {place}" for k, place in enumerate(places)]
    steps, results = _steps(graph.inputs, graph.outputs, _scalar_formula)
    body += [f"{name} = {formula}" for name, formula, _ in steps]
    head = f"N_OUTPUTS = {len(results)}\n\ndef loop(varying, fixed, outputs):\n"
    if len(results) <= _MOST_DIRECT_OUTPUTS:
        body += [f"outputs[{k}, i] = {name}" for k, name in enumerate(results)]
        return head + "    for i in range(varying.shape[1]):\n" + _indented(body, 8)
    body += [f"run[np.uint64({k * _RUN}) + at] = {name}" for k, name in enumerate(results)]
    return head + _IN_RUNS.format(run=_RUN, body=_indented(body, 12))


def array_source(inputs: Sequence[Any], outputs: Sequence[Any]) -> str:
    """A graph of arrays as calls to an `Operations`. Inputs may have further axes in front."""
    steps, results = _steps(inputs, outputs, _array_formula)
    last_use = {argument: name for name, _, arguments in steps for argument in arguments}
    made, body = {name for name, _, _ in steps} - set(results), []
    for name, formula, arguments in steps:
        body.append(f"{name} = {formula}")
        body += [f"del {a}" for a in dict.fromkeys(arguments) if a in made and last_use[a] == name]
    body.append(f"return [{', '.join(results)}]")
    used = [k for k in range(len(inputs)) if f"x{k}" in last_use or f"x{k}" in results]
    head = f"USED = {used}\n\ndef evaluate(ops, {', '.join(f'x{k}' for k in used)}):\n"
    return head + _indented(body, 4)


def _indented(lines: list[str], by: int) -> str:
    return "".join(f"{' ' * by}{line}\n" for line in lines)


def _steps(
    inputs: Sequence[Any], outputs: Sequence[Any], formula_of: Callable[[Any, list[str]], str]
) -> tuple[list[tuple[str, str, list[str]]], list[str]]:
    """Each distinct step's name, formula and arguments; and the outputs' names."""
    names = {variable: f"x{k}" for k, variable in enumerate(inputs)}
    steps: dict[str, tuple[str, str, list[str]]] = {}

    def name_of(variable: Any) -> str:
        if not isinstance(variable, Constant):
            return names[variable]
        value = np.asarray(variable.data)
        return f"np.array({value.tolist()})" if value.ndim else f"({value.item()})"

    for node in toposort(outputs, blockers=inputs):
        arguments = [name_of(variable) for variable in node.inputs]
        for output in node.outputs:
            formula = formula_of(output, arguments)
            step = f"v{len(steps)}", formula, arguments
            names[output] = formula if formula in arguments else steps.setdefault(formula, step)[0]
    return list(steps.values()), [name_of(output) for output in outputs]


def _scalar_formula(output: Any, arguments: list[str]) -> str:
    op = output.owner.op
    kind = type(op.scalar_op if type(op).__name__ == "Elemwise" else op).__name__
    if getattr(output.type, "ndim", 0):
        raise NotImplementedError(f"{op} gives an array.")
    if kind in _OPERATORS:
        return f" {_OPERATORS[kind]} ".join(arguments)
    if kind in _FORMULAS:
        return _FORMULAS[kind].format(*arguments)
    raise NotImplementedError(f"No formula for {op}.")


def _array_formula(output: Any, arguments: list[str]) -> str:
    """Axes count from the end, so that any in front are carried along."""
    node, first = output.owner, arguments[0]
    op, ndim = node.op, node.inputs[0].type.ndim
    match type(getattr(op, "core_op", op)).__name__:
        case "Elemwise" if type(op.scalar_op).__name__ == "Second":
            return f"filled({', '.join(arguments)})"
        case "Elemwise" if type(op.scalar_op).__name__ == "Identity":
            return first
        case "Elemwise" if getattr(op.scalar_op, "nfunc_spec", None):
            ufunc, n_arguments, _ = op.scalar_op.nfunc_spec
            if n_arguments == 1:
                return f"ops.apply(np.{ufunc}, {first})"
            for argument in arguments[1:]:  # sums and products take any number
                first = f"ops.apply(np.{ufunc}, {first}, {argument})"
            return first
        case "DimShuffle":
            return _shuffled(op.new_order, first, ndim)
        case "Dot":
            return f"ops.matmul({', '.join(arguments)})"
        case "Sum":
            axes = range(ndim) if op.axis is None else op.axis
            return f"ops.sum({first}, {tuple(axis - ndim for axis in axes)})"
        case "Subtensor":
            return f"{first}[{_index(op, arguments[1:], ndim)}]"
        case "IncSubtensor" if not op.set_instead_of_inc:
            index, n_part = _index(op, arguments[2:], ndim), node.inputs[1].ndim
            return f"ops.increased({first}, {ndim}, np.s_[{index}], {arguments[1]}, {n_part})"
        case "Join":
            return f"ops.joined([{', '.join(arguments)}], {ndim}, {op.axis % ndim - ndim})"
        case "Split":
            ends = f"np.cumsum({arguments[1]})"
            return f"np.split({first}, {ends}, {op.axis % ndim - ndim})[{output.index}]"
        case "Shape":
            return f"np.array({first}.shape[{first}.ndim - {ndim}:])"
        case "MakeVector" if output.dtype == "int64":
            return f"np.array([{', '.join(arguments)}])"
        case "TensorFromScalar" | "ScalarFromTensor":
            return first
    raise NotImplementedError(f"No formula for {op}.")


def _shuffled(order: Sequence[int | str], name: str, ndim: int) -> str:
    kept = [axis for axis in order if isinstance(axis, int)]
    if not ndim:
        name = f"np.asarray({name})"
    if len(kept) < ndim:
        name += f"[..., {', '.join(':' if axis in kept else '0' for axis in range(ndim))}]"
    sources = [sorted(kept).index(axis) - len(kept) for axis in kept]
    if sources == [-1, -2]:
        name += ".mT"
    elif sources != sorted(sources):
        name = f"np.moveaxis({name}, {sources}, {sorted(sources)})"
    if len(kept) < len(order):
        name += f"[..., {', '.join('None' if axis == 'x' else ':' for axis in order)}]"
    return name


def _index(op: Any, arguments: list[str], ndim: int) -> str:
    entries = [
        f"slice({entry.start}, {entry.stop}, {entry.step})" if isinstance(entry, slice) else entry
        for entry in indices_from_subtensor(arguments, op.idx_list)
    ]
    return ", ".join(["...", *entries, *":" * (ndim - len(entries))])
