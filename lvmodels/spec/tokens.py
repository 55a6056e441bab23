"""Model syntax as words and signs, formula by formula."""

import re
import unicodedata
from typing import NamedTuple

from lvmodels.errors import ModelError

_TOKEN = re.compile(
    r"""
      (?P<skip>[^\S\n]+|[\#!][^\n]*)
    | (?P<end>[\n;])
    | (?P<quoted>`[^`\n]+`|"[^"\n]*"|'[^'\n]*')
    | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.]))
    | (?P<name>[\w.]+)
    | (?P<op>=\ *~|~\*~|~\ *~|=\ *=|:\ *=|<~|\|~|[<>]=?|[~|:%])
    | (?P<mark>[-+*/^?(),=])
    | (?P<other>.)
    """,
    re.VERBOSE,
)
#: What word processors and PDFs put in the place of a sign, and their invisible characters.
_LOOKALIKES = {
    "~": "\u02dc\u2053\u223c\u301c",
    "-": "\u2010\u2011\u2013\u2212",
    "*": "\u2217",
    "|": "\u2223",
    '"': "\u201c\u201d\u201e",
    "'": "\u2018\u2019",
    " ": "\u200b\u200e\u200f\u2060\ufeff",
}
_JOINING = frozenset(("op", *"-+*/^?,"))


class Token(NamedTuple):
    """`kind` is "name", "quoted", "number", "op", or else the sign itself."""

    kind: str
    text: str
    line: int

    def __str__(self) -> str:
        return quote(self.text) if self.kind == "quoted" else self.text


class Reader:
    """A cursor over one formula's tokens."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens, self.position = tokens, 0

    def peek(self, ahead: int = 0) -> str:
        """The kind of a coming token, or "" past the end."""
        at = self.position + ahead
        return self.tokens[at].kind if at < len(self.tokens) else ""

    def accept(self, *kinds: str) -> Token | None:
        """The next token, if it is of one of these kinds."""
        if self.peek() not in kinds:
            return None
        self.position += 1
        return self.tokens[self.position - 1]

    def expect(self, description: str, *kinds: str) -> Token:
        """The next token, which must be of one of these kinds."""
        if token := self.accept(*kinds):
            return token
        raise self.unexpected(description)

    def unexpected(self, expected: str, advice: str = "") -> ModelError:
        """The error for a next token that has no place here."""
        where = "at" if self.peek() else "after"
        return self.error(f"expected {expected} {where} {self._current.text!r}. {advice}".strip())

    def error(self, message: str) -> ModelError:
        """An error that names the line being read."""
        return ModelError(f"Line {self._current.line}: {message}")

    @property
    def _current(self) -> Token:
        return self.tokens[min(self.position, len(self.tokens) - 1)]


def quote(name: str) -> str:
    """A column name as the syntax needs it."""
    mark = '"' if "`" in name else "`"
    return name if re.fullmatch(r"[^\W\d][\w.]*", _plain(name)) else f"{mark}{name}{mark}"


def formulas(text: str) -> list[list[Token]]:
    """Tokens by formula. One goes on over a line break that has a sign on either side."""
    joined: list[list[Token]] = []
    has_operator = False
    for tokens in _lines(text):
        brings_operator = any(token.kind == "op" for token in tokens)
        is_open = joined and (
            joined[-1][-1].kind in {*_JOINING, "("} or tokens[0].kind in {*_JOINING, ")"}
        )
        if is_open and not (has_operator and brings_operator):
            joined[-1] += tokens
            has_operator |= brings_operator
        else:
            joined.append(tokens)
            has_operator = brings_operator
    return joined


def _lines(text: str) -> list[list[Token]]:
    text = unicodedata.normalize("NFC", "\n".join(text.splitlines()))
    plain = _plain(text)
    lines: list[list[Token]] = [[]]
    line = position = 0
    while position < len(text):
        # Between backticks and straight quotes, a lookalike is just a part of the name.
        match = _TOKEN.match(text if text[position] in "`\"'" else plain, position)
        assert match is not None  # `other` takes any character
        kind, sign, word = str(match.lastgroup), match.group(), text[position : match.end()]
        position = match.end()
        if kind == "end":
            lines.append([])
            line += sign == "\n"
        elif kind == "other":
            raise ModelError(f"Line {line + 1}: {_misplaced(word)}")
        elif kind != "skip":
            word = {"quoted": word[1:-1], "name": word}.get(kind, sign.replace(" ", ""))
            lines[-1].append(Token(sign if kind == "mark" else kind, word, line + 1))
    return [tokens for tokens in lines if tokens]


def _plain(text: str) -> str:
    """The text with each character replaced by one that plays its part in `_TOKEN`."""
    return text if text.isascii() else text.translate({ord(c): _stand_in(c) for c in set(text)})


def _stand_in(character: str) -> str:
    for sign, lookalikes in _LOOKALIKES.items():
        if character in lookalikes:
            return sign
    if character.isalnum():
        return character
    if f"a{character}".isidentifier():  # such as the vowel signs of Hindi and Thai
        return "_"
    narrow = unicodedata.normalize("NFKC", character)
    return narrow if len(narrow) == 1 and narrow.isascii() else character


def _misplaced(character: str) -> str:
    if _plain(character) in "`\"'":
        return f"the quotation mark {character} is not closed."
    name = f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
    return (
        f"{character!r} ({name}) means nothing in a model. If it is part of a name, put the name "
        "in `backticks`."
    )
