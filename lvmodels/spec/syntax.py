"""The part of lavaan's model syntax that describes measurement models."""

import math
import re
import unicodedata
from dataclasses import dataclass

from lvmodels import limits
from lvmodels.errors import ModelError

_TOKEN = re.compile(
    r"""
      (?P<skip>[^\S\n]+|[\#!][^\n]*)
    | (?P<end>[\n;])
    | (?P<quoted>`[^`\n]+`|"[^"\n]+"|'[^'\n]+')
    | (?P<number>-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.]))
    | (?P<name>[\w.]+)
    | (?P<op>=~|~\*~|~~|==|:=|<~|\|~|[~|<>:%])
    | (?P<mark>[+*(),])
    | (?P<other>.)
    """,
    re.VERBOSE,
)
_UNSUPPORTED = {
    "~": "Regressions",
    "~*~": "Scale factors",
    ":=": "Defined parameters",
    "<~": "Formative factors",
    "|~": "Instruments",
    "<": "Inequality constraints",
    ">": "Inequality constraints",
    ":": "Blocks and interactions",
    "%": "Custom operators",
}

#: A label, a fixed value, or None for `NA`, which frees the parameter.
type Modifier = str | float | None


@dataclass(frozen=True)
class Statement:
    """One parameter as the user wrote it. Modifiers hold one entry, or one per group."""

    lhs: str
    op: str
    rhs: str
    modifiers: tuple[tuple[Modifier, ...], ...] = ()
    start: tuple[float, ...] = ()

    def __str__(self) -> str:
        return f"{self.lhs} {self.op} {self.rhs}".strip()


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    line: int


def parse(text: str) -> list[Statement]:
    """Statements in the order written; intercepts get the operator `~1`."""
    limits.enforce(len(text), limits.SYNTAX_CHARACTERS, "characters of syntax", ModelError)
    return [s for tokens in _formulas(text) for s in _Formula(tokens).statements()]


def quote(name: str) -> str:
    """A column name as the syntax needs it."""
    mark = '"' if "`" in name else "`"
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"{mark}{name}{mark}"


def _formulas(text: str) -> list[list[_Token]]:
    """Tokens by formula. A line without an operator continues the one before it."""
    lines: list[list[_Token]] = [[]]
    line = 1
    for match in _TOKEN.finditer(unicodedata.normalize("NFC", text)):
        kind, word = str(match.lastgroup), match.group()
        if kind == "end":
            lines.append([])
            line += word == "\n"
        elif kind == "quoted":
            lines[-1].append(_Token("name", word[1:-1], line))
        elif kind != "skip":
            lines[-1].append(_Token(word if kind == "mark" else kind, word, line))
    formulas: list[list[_Token]] = []
    for tokens in filter(None, lines):
        if formulas and not any(token.kind == "op" for token in tokens):
            formulas[-1] += tokens
        else:
            formulas.append(tokens)
    return formulas


class _Formula:
    """Recursive descent over `names operator terms`."""

    def __init__(self, tokens: list[_Token]) -> None:
        self.tokens = tokens
        self.position = 0

    def statements(self) -> list[Statement]:
        left = [self._expect("name", "a variable name")]
        while self._accept("+"):
            left.append(self._expect("name", "a variable name"))
        op = self._expect("op", "an operator such as =~")
        if op != "~" and op in _UNSUPPORTED:
            raise self._unsupported(op)
        found = self._term(left, op)
        while op != "==" and self._accept("+"):
            found += self._term(left, op)
        if self.position < len(self.tokens):
            raise self._error("the end of the formula" if op == "==" else "'+' or a new formula")
        return found

    def _term(self, left: list[str], op: str) -> list[Statement]:
        modifiers: list[tuple[Modifier, ...]] = []
        start: tuple[float, ...] = ()
        while self._peek(1) in ("*", "("):
            function, values = self._modifier()
            if function == "start":
                start = tuple(v for v in values if isinstance(v, float))
            else:
                modifiers.append(values)
            self._expect("*", "'*'")
        if op == "~":
            if self._accept("number") != "1":
                raise self._unsupported(op)
            op, rhs = "~1", ""
        elif op == "==" and self._peek() == "number":
            rhs, modifiers = "", [(self._value(),)]
        else:
            rhs = self._expect("name", "a variable name")
        return [Statement(lhs, op, rhs, tuple(modifiers), start) for lhs in left]

    def _modifier(self) -> tuple[str, tuple[Modifier, ...]]:
        function = ""
        depth = 0
        while self._peek(1) == "(":
            name = self._expect("name", "c, start or label")
            if name not in ("c", "start", "label"):
                raise ModelError(f"Line {self.tokens[0].line}: {name}() is not supported.")
            self._accept("(")
            function, depth = function or name, depth + 1
        bracketed = depth == 0 and self._accept("(")
        values = [self._value()]
        while depth and self._accept(","):
            values.append(self._value())
        for _ in range(depth + bool(bracketed)):
            self._expect(")", "')'")
        if function == "start" and not all(isinstance(v, float) for v in values):
            raise ModelError(f"Line {self.tokens[0].line}: start() takes numbers.")
        return function, tuple(values)

    def _value(self) -> Modifier:
        if self._peek() == "number" and math.isfinite(float(self.tokens[self.position].text)):
            return float(self._expect("number", "a number"))
        label = self._expect("name", "a finite number, a label or NA")
        return None if label == "NA" else label

    def _peek(self, ahead: int = 0) -> str:
        at = self.position + ahead
        return self.tokens[at].kind if at < len(self.tokens) else ""

    def _accept(self, kind: str) -> str:
        if self._peek() != kind:
            return ""
        self.position += 1
        return self.tokens[self.position - 1].text

    def _expect(self, kind: str, description: str) -> str:
        if text := self._accept(kind):
            return text
        raise self._error(description)

    def _error(self, expected: str) -> ModelError:
        token = self.tokens[min(self.position, len(self.tokens) - 1)]
        where = "at" if self._peek() else "after"
        hint = " Put a name with spaces or symbols in `backticks`." if self._peek() else ""
        return ModelError(f"Line {token.line}: expected {expected} {where} {token.text!r}.{hint}")

    def _unsupported(self, op: str) -> ModelError:
        return ModelError(
            f"Line {self.tokens[0].line}: {_UNSUPPORTED[op]} ({op}) are not supported."
        )
