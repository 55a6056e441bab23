"""Linear `==` constraints, met exactly by solving each for one of its parameters."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from lvmodels.errors import ModelError
from lvmodels.spec.expressions import Call, Expression, Name, apply, evaluate
from lvmodels.spec.labels import Labels
from lvmodels.spec.parameter import Parameter
from lvmodels.spec.structure import Structure

#: A weight for each place in the free vector, and at `_CONSTANT` what is added to their sum.
type Linear = dict[int, float]

_CONSTANT = -1
_ROUNDING = 1e-12


def constrained(table: list[Parameter], structure: Structure) -> list[Parameter]:
    """The table with a free parameter fewer for each constraint that the others do not imply.

    A constraint that only ties or fixes parameters leaves the same table as a label or value would.
    """
    if not structure.equalities and not structure.definitions:
        return table
    labels = Labels(structure, table)
    forms: dict[str, Linear | None] = {}
    for statement in (*structure.definitions.values(), *structure.equalities):
        forms |= {name: _form(table[i]) for name, i in labels.used_by(statement).items()}
    for name, definition in structure.definitions.items():
        if name in labels.written:
            raise ModelError(f"{name!r} is both a label and a defined parameter (:=).")
        forms[name] = _linear(definition.expression, forms)
    solved: dict[int, Linear] = {}
    for equality in structure.equalities:
        form = _linear(equality.expression, forms)
        if form is None:
            raise ModelError(f"'{equality}': Non-linear constraints (==) are not supported.")
        if not all(map(math.isfinite, form.values())):
            raise ModelError(f"The constraint '{equality}' has a number that is not finite.")
        form = _substituted(form, solved)
        if form.keys() == {_CONSTANT}:
            raise ModelError(
                f"The constraint '{equality}' cannot hold, given the other constraints and the "
                "fixed values. A factor's first loading is fixed at 1 unless it is freed by NA*."
            )
        if form:
            last = max(form)
            weight = form.pop(last)
            solution = {last: {place: -other / weight for place, other in form.items()}}
            solved = {place: _substituted(f, solution) for place, f in solved.items()} | solution
    kept = sorted({row.free for row in table if row.free >= 0} - solved.keys())
    places = {old: new for new, old in enumerate(kept)}
    return [_row(row, _substituted(_form(row), solved), places) for row in table]


def _form(row: Parameter) -> Linear:
    return {row.free: 1.0} if row.value is None else {_CONSTANT: row.value}


def _row(row: Parameter, form: Linear, places: Mapping[int, int]) -> Parameter:
    offset = form.pop(_CONSTANT, 0.0)
    match tuple((places[place], weight) for place, weight in sorted(form.items())):
        case ():
            return replace(row, free=-1, value=offset)
        case ((place, 1.0),) if not offset:
            return replace(row, free=place)
        case terms:
            return replace(row, free=-1, terms=terms, offset=offset)


def _linear(expression: Expression, forms: Mapping[str, Linear | None]) -> Linear | None:
    """The expression as a linear form, or None if it is not one."""
    if isinstance(expression, Name) and expression.text in forms:
        return forms[expression.text]
    if not isinstance(expression, Call):
        return {_CONSTANT: evaluate(expression, {})}
    parts = [p for argument in expression.arguments if (p := _linear(argument, forms)) is not None]
    if len(parts) < len(expression.arguments):
        return None
    numbers = [part.get(_CONSTANT, 0.0) if part.keys() <= {_CONSTANT} else None for part in parts]
    match expression.function, numbers:
        case function, _ if None not in numbers:
            return {_CONSTANT: float(apply(function, numbers))}
        case "sum", _:
            return _combined((1.0, part) for part in parts)
        case "-", _:
            return _combined([(-1.0, parts[0])])
        case "*", [float(factor), None] | [None, float(factor)]:
            return _combined([(factor, parts[numbers.index(None)])])
        case "/", [None, float(divisor)]:
            return _combined([(float(apply("/", [1.0, divisor])), parts[0])])
    return None


def _substituted(form: Linear, solved: Mapping[int, Linear]) -> Linear:
    return _combined((weight, solved.get(place, {place: 1.0})) for place, weight in form.items())


def _combined(parts: Iterable[tuple[float, Linear]]) -> Linear:
    """A weighted sum of forms, without the terms that cancel."""
    addends: dict[int, list[float]] = defaultdict(list)
    for factor, form in parts:
        for place, weight in form.items():
            addends[place].append(factor * weight)
    return {
        place: total
        for place, weights in addends.items()
        if not math.isfinite(total := sum(weights))
        or abs(total) > _ROUNDING * max(map(abs, weights))
    }
