"""What a model's statements say before any data are seen: its factors, items and paths."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from lvmodels import limits
from lvmodels.errors import ModelError, suggestion
from lvmodels.families import EXTRAS
from lvmodels.spec.blocks import merge_blocks
from lvmodels.spec.expressions import evaluate, names
from lvmodels.spec.syntax import Statement

type Key = tuple[str, str, str]


@dataclass(frozen=True)
class Structure:
    """Factors with items come first in `factors`; `n_first_order` counts them.

    Each of the `definitions` comes after those that it uses. If the syntax has `group:` blocks,
    `blocks` names them, in the order of the statements' modifiers.
    """

    items: tuple[str, ...]
    factors: tuple[str, ...]
    n_first_order: int
    indicators: dict[str, list[str]]
    statements: dict[Key, Statement]
    equalities: tuple[Statement, ...]
    definitions: dict[str, Statement]
    blocks: tuple[str, ...]

    @classmethod
    def of(cls, statements: list[Statement]) -> Structure:
        """Collect and check the statements."""
        for s in statements:
            if s.op == "~":
                raise ModelError(f"'{s}': Regressions (~) are not supported.")
        statements, blocks = merge_blocks(statements)
        indicators = _indicators(statements)
        named = dict.fromkeys(name for listed in indicators.values() for name in listed)
        items = tuple(name for name in named if name not in indicators)
        limits.enforce(len(items), limits.ITEMS, "items", ModelError)
        limits.enforce(len(indicators), limits.FACTORS, "factors", ModelError)
        first_order = [f for f, listed in indicators.items() if set(listed) & set(items)]
        factors = (*first_order, *(f for f in indicators if f not in first_order))
        equalities = tuple(s for s in statements if s.op == "==")
        definitions = _in_order_of_use([s for s in statements if s.op == ":="])
        structure = cls(
            items, factors, len(first_order), indicators, {}, equalities, definitions, blocks
        )
        structure._check_depth()
        for factor in factors:
            if f"{factor}_se" in factors:
                raise ModelError(f"Rename '{factor}_se': it names the standard errors of a score.")
        for statement in statements:
            if statement.op in ("==", ":="):
                _check_functions(statement)
            elif statement.rhs or statement.op != "=~":
                structure._add(statement)
        return structure

    @property
    def covarying_items(self) -> list[str]:
        """The items that covary with another beyond what the factors explain."""
        return [
            item
            for (lhs, op, rhs), s in self.statements.items()
            if op == "~~" and lhs != rhs and lhs in self.items and s.modifiers != ((0.0,),)
            for item in (lhs, rhs)
        ]

    @cached_property
    def exact_indicators(self) -> set[str]:
        """Those without a residual: a factor's only indicator, if it loads on no other factor."""
        uses = Counter(name for listed in self.indicators.values() for name in listed)
        only = (listed[0] for listed in self.indicators.values() if len(listed) == 1)
        return {n for n in only if uses[n] == 1 and (n, "~~", n) not in self.statements}

    def key(self, statement: Statement) -> Key:
        """The parameter that a statement names, with covariances in one fixed order."""
        lhs, op, rhs = statement.lhs, statement.op, statement.rhs
        known = (*self.items, *self.factors)
        for name in (lhs, rhs) if op in ("~~", "=~") else (lhs,):
            if name not in known:
                advice = suggestion(name, known) or " Observed covariates are not supported."
                raise ModelError(
                    f"'{statement}' names {name!r}, which is neither a factor nor one of their "
                    f"items.{advice}"
                )
        if op == "~~":
            if (lhs in self.items) != (rhs in self.items):
                raise ModelError(f"'{statement}': an item cannot covary with a factor.")
            lhs, rhs = sorted((lhs, rhs), key=known.index)
        if op == "|" and rhs not in EXTRAS and not re.fullmatch(r"t[1-9][0-9]*", rhs):
            raise ModelError(f"'{statement}': thresholds are named t1, t2 and so on.")
        return lhs, op, rhs

    def _add(self, statement: Statement) -> None:
        # As in lavaan, `NA*x + a*x` gives one parameter both modifiers.
        key = self.key(statement)
        earlier = self.statements.get(key)
        self.statements[key] = earlier.joined(statement) if earlier else statement

    def _check_depth(self) -> None:
        for factor, listed in self.indicators.items():
            for name in listed:
                if name == factor:
                    raise ModelError(f"Factor {factor!r} is its own indicator; rename the factor.")
                if any(below in self.indicators for below in self.indicators.get(name, ())):
                    raise ModelError(
                        f"'{factor} =~ {name}': factors above the second order are not supported."
                    )


def _indicators(statements: list[Statement]) -> dict[str, list[str]]:
    indicators: dict[str, list[str]] = {}
    for s in statements:
        if s.op == "=~" and s.rhs not in indicators.setdefault(s.lhs, []):
            indicators[s.lhs].append(s.rhs)
    used = {name for listed in indicators.values() for name in listed}
    for factor, listed in indicators.items():
        if "" in listed and (len(listed) > 1 or factor in used):
            raise ModelError(f"The phantom factor '{factor} =~ 0' cannot take part in a loading.")
    if not used - {""}:
        raise ModelError("The model defines no factor; write one as 'f =~ x1 + x2 + x3'.")
    return {factor: list(filter(None, listed)) for factor, listed in indicators.items()}


def _in_order_of_use(definitions: list[Statement]) -> dict[str, Statement]:
    by_name: dict[str, Statement] = {}
    for s in definitions:
        if by_name.setdefault(s.lhs, s) != s:
            raise ModelError(f"{s.lhs!r} is defined (:=) twice.")
    uses = {name: [n for n in names(s.expression) if n in by_name] for name, s in by_name.items()}
    place = {name: i for i, name in enumerate(by_name)}
    if all(place[used] < place[name] for name in uses for used in uses[name]):
        return by_name
    try:
        return {name: by_name[name] for name in TopologicalSorter(uses).static_order()}
    except CycleError as error:
        raise ModelError(f"{error.args[1][0]!r} is defined (:=) in terms of itself.") from None


def _check_functions(statement: Statement) -> None:
    try:
        evaluate(statement.expression, dict.fromkeys(names(statement.expression), 1.0))
    except ModelError as error:
        raise ModelError(f"'{statement}': {error}") from None
