"""What stands before a variable: a value, a label, `NA` or a start, for all groups or for each."""

import math

from lvmodels import limits
from lvmodels.errors import ModelError
from lvmodels.spec.expressions import Call, Expression, Name, evaluate, names

#: A fixed value, a label, "" for nothing, or None for `NA`, which frees the parameter.
type Modifier = str | float | None

_UNSUPPORTED = {
    "lower": "Bounds, which are inequality constraints,",
    "upper": "Bounds, which are inequality constraints,",
    "efa": "Exploratory factor blocks,",
    "prior": "Priors in the syntax,",
    "rv": "Random slopes,",
}
_RESERVED = ("Inf", "NaN", "NULL", "TRUE", "FALSE")


def modifier_values(expression: Expression) -> tuple[Modifier, ...]:
    """One modifier, or one per group."""
    values = _values(expression)
    kinds = set(map(type, values))
    # Among labels alone, NA only holds a group's place.
    return tuple(value or "" for value in values) if str in kinds and float not in kinds else values


def start_values(expression: Expression) -> tuple[float, ...]:
    """One starting value, or one per group."""
    values = _values(expression)
    numbers = tuple(value for value in values if isinstance(value, float))
    if numbers != values:
        raise ModelError("start() and ? take numbers.")
    return numbers


def _values(expression: Expression) -> tuple[Modifier, ...]:
    match expression:
        case Name("NA", quoted=False):
            return (None,)
        case Name(text, quoted=False) if text in _RESERVED or text.lstrip(".")[:1].isdigit():
            raise ModelError(f"{text} is neither a finite number nor a label.")
        case Name(text, quoted) if quoted or text != "pi":
            return (text,)
        case Call("c" | "label" | "equal" | "fixed" as function, arguments):
            values = tuple(value for argument in arguments for value in _values(argument))
            wrong = str if function == "fixed" else float
            if function != "c" and any(isinstance(value, wrong) for value in values):
                raise ModelError(f"{function}() takes {'numbers' if wrong is str else 'labels'}.")
            limits.enforce(len(values), limits.GROUPS, "modifiers on one parameter", ModelError)
            return values
        case Call("rep", (repeated, float(times))) if times in range(1, limits.GROUPS + 1):
            return _values(Call("c", (repeated,) * int(times)))
        case Call("rep"):
            raise ModelError('rep() takes a modifier and a number of groups, as in rep("a", 2).')
        case Call(function) if function in _UNSUPPORTED:
            raise ModelError(f"{_UNSUPPORTED[function]} as in {function}(), are not supported.")
    return (_number(expression),)


def _number(expression: Expression) -> float:
    labels = [name for name in names(expression) if name != "pi"]
    number = float(evaluate(expression, dict.fromkeys(labels, 1.0)))
    if labels:
        raise ModelError(
            f"a modifier cannot compute with {labels[0]!r}. Give the parameter a label of its own, "
            f"and write a constraint such as 'b == 2*{labels[0]}'."
        )
    if not math.isfinite(number):
        raise ModelError(f"a modifier comes to {number}, which is not a finite number.")
    return number
