"""lavaan's model syntax, read into statements."""

from dataclasses import dataclass, replace

from lvmodels import limits
from lvmodels.errors import ModelError
from lvmodels.spec.expressions import Call, Expression, read_product, read_sum
from lvmodels.spec.modifiers import Modifier, modifier_values, start_values
from lvmodels.spec.tokens import Reader, Token, formulas

_UNSUPPORTED = {
    "~*~": "Scale factors",
    "<~": "Formative factors",
    "|~": "Instruments",
    **dict.fromkeys(("<", ">", "<=", ">="), "Inequality constraints"),
    ":": "Interactions",
    "%": "Custom operators",
}
_NAME = ("name", "quoted")
_BACKTICKS = "If it is part of a name, put the name in `backticks`."


@dataclass(frozen=True)
class Statement:
    """One parameter as the user wrote it. Modifiers hold one entry, or one per group.

    `equal` has the labels written as `equal("a")`, which some other parameter must bear. The
    `expression` of a definition (`:=`) is its right side, and of a constraint (`==`) its left
    side less its right.
    """

    lhs: str
    op: str
    rhs: str
    modifiers: tuple[tuple[Modifier, ...], ...] = ()
    start: tuple[float | None, ...] = ()
    equal: tuple[str, ...] = ()
    expression: Expression = 0.0

    def __str__(self) -> str:
        return f"{self.lhs} {self.op} {self.rhs}".strip()

    def joined(self, later: Statement) -> Statement:
        """With the modifiers of another mention of the parameter, which win where they differ."""
        return replace(
            self,
            modifiers=self.modifiers + later.modifiers,
            start=later.start or self.start,
            equal=self.equal + later.equal,
        )


def parse(text: str) -> list[Statement]:
    """Statements in the order written.

    Intercepts get the operator `~1`, a factor without indicators (`f =~ 0`) has no right side, and
    the head of a block (`group: a`) has the operator `:`.
    """
    limits.enforce(len(text), limits.SYNTAX_CHARACTERS, "characters of syntax", ModelError)
    return [statement for tokens in formulas(text) for statement in _formula(Reader(tokens))]


def _formula(reader: Reader) -> list[Statement]:
    match reader.tokens:
        case [Token("name", "group"), Token("op", ":"), Token("name" | "quoted" | "number", name)]:
            return [Statement("group", ":", name)]
        case [Token("name", "level" | "block" | "class" as kind), Token("op", ":"), _]:
            raise reader.error(f"Multilevel and other blocks ({kind}:) are not supported.")
    op = _operator(reader)
    if op in ("==", ":="):
        return [_equation(reader, op)]
    left = [_left_name(reader)]
    while reader.accept("+"):
        left.append(_left_name(reader))
    if not reader.accept("op"):
        raise _stray(reader, f"'+' or {op}")
    terms = []
    while reader.peek():
        # A doubled or dangling '+' is what editing a long formula leaves behind.
        if not reader.accept("+"):
            terms.append(_term(reader, op))
            if reader.peek() not in ("+", ""):
                raise _stray(reader, "'+' or a new formula")
    if not terms:
        raise reader.unexpected("a variable name")
    return [replace(term, lhs=lhs) for lhs in left for term in terms]


def _operator(reader: Reader) -> str:
    operators = [token.text for token in reader.tokens if token.kind == "op"]
    for op in operators:
        if op in _UNSUPPORTED:
            raise reader.error(f"{_UNSUPPORTED[op]} ({op}) are not supported.")
    if len(operators) > 1:
        raise reader.error(
            f"the formula has both {operators[0]} and {operators[1]}. Put each formula on its own "
            "line, or end it with ';'."
        )
    if not operators:
        words = " ".join(map(str, reader.tokens[:8]))
        raise reader.error(
            f"{words!r} has no operator such as =~, ~~ or ==. If it continues a formula, join the "
            "lines with '+'."
        )
    return operators[0]


def _equation(reader: Reader, op: str) -> Statement:
    if op == ":=":
        lhs = reader.expect("the name of the defined parameter", *_NAME).text
    else:
        left = read_sum(reader)
        lhs = "".join(map(str, reader.tokens[: reader.position]))
    reader.expect(op, "op")
    rhs = "".join(map(str, reader.tokens[reader.position :]))
    right = read_sum(reader)
    if reader.peek():
        raise reader.unexpected("an arithmetic sign or a new formula")
    expression = right if op == ":=" else Call("sum", (left, Call("-", (right,))))
    return Statement(lhs, op, rhs, expression=expression)


def _left_name(reader: Reader) -> str:
    if _at_modifier(reader):
        _with_modifier(reader, Statement("", "", ""))  # names efa() and the like as unsupported
        raise reader.error("modifiers belong on the right side of a formula.")
    return _variable(reader)


def _term(reader: Reader, op: str) -> Statement:
    term = Statement("", op, "")
    while _at_modifier(reader):
        term = _with_modifier(reader, term)
    if reader.peek() != "number":
        return replace(term, rhs=_variable(reader))
    number = float(reader.tokens[reader.position].text)
    is_bare_zero = number == 0 and not (term.modifiers or term.start)
    if op == "~" and (number == 1 or is_bare_zero):
        reader.accept("number")
        return replace(term, op="~1", modifiers=((0.0,),) if is_bare_zero else term.modifiers)
    if op == "~":
        raise reader.error(f"to fix an intercept at {number:g}, write '~ {number:g}*1'.")
    if op == "=~" and is_bare_zero:
        reader.accept("number")
        return term
    return replace(term, rhs=_variable(reader))


def _variable(reader: Reader) -> str:
    if reader.peek() == "number":
        raise reader.unexpected("a variable name", "Put a name that is a number in `backticks`.")
    if reader.peek() == "=":
        raise _stray(reader, "a variable name")
    if name := reader.expect("a variable name", *_NAME).text:
        return name
    raise reader.error("a name is empty.")


def _at_modifier(reader: Reader) -> bool:
    return reader.peek() in ("(", "-") or reader.peek(1) in ("*", "?", "(", "/", "^")


def _with_modifier(reader: Reader, term: Statement) -> Statement:
    begin = reader.position
    expression = read_product(reader, signs="/")
    if not (sign := reader.accept("*", "?")):
        written = "".join(map(str, reader.tokens[begin : reader.position]))
        raise reader.error(
            f"{written!r} is neither a variable nor a modifier before '*'. A modifier applies to "
            "one variable, as in (1/2)*x1 or -1*x1; a name with symbols goes in `backticks`."
        )
    try:
        match expression:
            case Call("start", arguments):
                return replace(term, start=start_values(Call("c", arguments)))
            case _ if sign.kind == "?":
                return replace(term, start=start_values(expression))
        values = modifier_values(expression)
    except ModelError as error:
        raise reader.error(str(error)) from None
    earlier = {type(value) for values in term.modifiers for value in values}
    if earlier & set(map(type, values)) & {str, float}:
        raise reader.error(
            "a parameter is given two values or two labels at once. Put a product in parentheses, "
            "as in (2*pi)*x1."
        )
    if isinstance(expression, Call) and expression.function == "equal":
        term = replace(term, equal=tuple(str(label) for label in values if label))
    return replace(term, modifiers=(*term.modifiers, values))


def _stray(reader: Reader, expected: str) -> ModelError:
    match reader.peek():
        case "-":
            advice = "A negative value is written '+ -1*x1', and a difference '(1 - 0.2)*x1'. "
            return reader.unexpected(expected, advice + _BACKTICKS)
        case "=":
            return reader.unexpected(expected, "The operators are =~, ~~, ~, |, == and :=.")
        case "name" | "quoted" | "number":
            return reader.unexpected(expected, f"Is a '+' or '*' missing? {_BACKTICKS}")
    return reader.unexpected(expected)
