"""R's arithmetic, as in modifiers, constraints and definitions. Nothing is ever run as code."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from lvmodels.errors import ModelError, suggestion
from lvmodels.spec.tokens import Reader

_DEEPEST = 60
_OF_ONE: dict[str, Callable[..., Any]] = {
    "-": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "atan": np.arctan,
    "tanh": np.tanh,
    "atanh": np.arctanh,
    "pnorm": special.ndtr,
    "qnorm": special.ndtri,
    "plogis": special.expit,
    "qlogis": special.logit,
}
_OF_TWO: dict[str, Callable[..., Any]] = {"*": np.multiply, "/": np.divide, "^": np.power}


class Name(NamedTuple):
    """A label. Only unquoted can it be a word of R's, such as `NA` or `pi`."""

    text: str
    quoted: bool = False


class Call(NamedTuple):
    """A function or operator, applied. A sum has any number of terms, and "-" negates one."""

    function: str
    arguments: tuple[Expression, ...]


type Expression = float | Name | Call


def read_sum(reader: Reader, depth: int = 0) -> Expression:
    """A whole expression."""
    terms = [read_product(reader, depth)]
    while reader.peek() in ("+", "-"):
        terms.append(read_product(reader, depth))  # which takes the sign as its own
    return terms[0] if len(terms) == 1 else Call("sum", tuple(terms))


def read_product(reader: Reader, depth: int = 0, signs: str = "*/") -> Expression:
    """Factors joined by these signs."""
    product = _read_power(reader, depth)
    while sign := reader.accept(*signs):
        depth += 1
        product = Call(sign.kind, (product, _read_power(reader, depth)))
    return product


def _read_power(reader: Reader, depth: int) -> Expression:
    if depth > _DEEPEST:
        raise reader.error(f"the expression is nested more than {_DEEPEST} deep.")
    if sign := reader.accept("+", "-"):
        power = _read_power(reader, depth + 1)
        return Call("-", (power,)) if sign.kind == "-" else power
    base = _read_operand(reader, depth + 1)
    return Call("^", (base, _read_power(reader, depth + 1))) if reader.accept("^") else base


def _read_operand(reader: Reader, depth: int) -> Expression:
    if reader.accept("("):
        inner = read_sum(reader, depth)
        reader.expect("')'", ")")
        return inner
    token = reader.expect("a number or a name", "number", "name", "quoted")
    if token.kind == "number" or (token.kind == "name" and _is_integer_literal(token.text)):
        return float(token.text.removesuffix("L"))
    if token.kind == "quoted" or not reader.accept("("):
        return Name(token.text, token.kind == "quoted")
    arguments: list[Expression] = []
    while not arguments or reader.accept(","):
        if reader.peek(1) == "=":
            raise reader.error(f"named arguments, as in {token.text}(), are not supported.")
        arguments.append(read_sum(reader, depth))
    reader.expect("',' or ')'", ")")
    return Call(token.text, tuple(arguments))


def _is_integer_literal(text: str) -> bool:
    return text.endswith("L") and text[:-1].isdecimal()


def names(expression: Expression) -> Iterator[str]:
    """The labels that an expression uses."""
    if isinstance(expression, Name):
        yield expression.text
    elif isinstance(expression, Call):
        for argument in expression.arguments:
            yield from names(argument)


def evaluate(expression: Expression, values: Mapping[str, Any]) -> Any:
    """The expression's value, given each label's number or array. Outside its domain, NaN."""
    match expression:
        case Name("pi") if "pi" not in values:
            return np.pi
        case Name(text):
            return values[text]
        case Call(function, arguments):
            return apply(function, [evaluate(argument, values) for argument in arguments])
    return expression


def apply(function: str, arguments: list[Any]) -> Any:
    """One of the known functions, of numbers or arrays."""
    if function == "sum":
        return sum(arguments)
    if function not in _OF_ONE | _OF_TWO:
        raise ModelError(f"{function}() is not supported.{suggestion(function, _OF_ONE)}")
    if function in _OF_ONE and len(arguments) > 1:
        raise ModelError(f"{function}() takes one number.")
    with np.errstate(all="ignore"):
        return (_OF_ONE | _OF_TWO)[function](*arguments)
