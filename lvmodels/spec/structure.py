"""What a model's statements say before any data are seen: its factors, items and paths."""

import re
from dataclasses import dataclass, replace

from lvmodels import limits
from lvmodels.errors import ModelError, suggestion
from lvmodels.spec.syntax import Statement

type Key = tuple[str, str, str]


@dataclass(frozen=True)
class Structure:
    """Factors with items come first in `factors`; `n_first_order` counts them."""

    items: tuple[str, ...]
    factors: tuple[str, ...]
    n_first_order: int
    indicators: dict[str, list[str]]
    statements: dict[Key, Statement]
    equalities: tuple[Statement, ...]

    @classmethod
    def of(cls, statements: list[Statement]) -> Structure:
        """Collect and check the statements."""
        indicators: dict[str, list[str]] = {}
        for s in statements:
            if s.op == "=~" and s.rhs not in indicators.setdefault(s.lhs, []):
                indicators[s.lhs].append(s.rhs)
        if not indicators:
            raise ModelError("The model defines no factor; write one as 'f =~ x1 + x2 + x3'.")
        named = dict.fromkeys(name for names in indicators.values() for name in names)
        items = tuple(name for name in named if name not in indicators)
        limits.enforce(len(items), limits.ITEMS, "items", ModelError)
        limits.enforce(len(indicators), limits.FACTORS, "factors", ModelError)
        first_order = [f for f, names in indicators.items() if set(names) & set(items)]
        factors = (*first_order, *(f for f in indicators if f not in first_order))
        equalities = tuple(s for s in statements if s.op == "==")
        structure = cls(items, factors, len(first_order), indicators, {}, equalities)
        structure._check_depth()
        for factor in factors:
            if f"{factor}_se" in factors:
                raise ModelError(f"Rename '{factor}_se': it names the standard errors of a score.")
        for statement in statements:
            if statement.op != "==":
                structure._add(statement)
        return structure

    @property
    def has_residual_covariances(self) -> bool:
        """Whether any two items covary beyond what the factors explain."""
        return any(
            op == "~~" and lhs != rhs and lhs in self.items and s.modifiers != ((0.0,),)
            for (lhs, op, rhs), s in self.statements.items()
        )

    def key(self, statement: Statement) -> Key:
        """The parameter that a statement names, with covariances in one fixed order."""
        lhs, op, rhs = statement.lhs, statement.op, statement.rhs
        known = (*self.items, *self.factors)
        for name in (lhs, rhs) if op in ("~~", "=~") else (lhs,):
            if name not in known:
                raise ModelError(
                    f"'{statement}' names {name!r}, which is neither a factor nor one of their "
                    f"items.{suggestion(name, known)}"
                )
        if op == "~~":
            if (lhs in self.items) != (rhs in self.items):
                raise ModelError(f"'{statement}': an item cannot covary with a factor.")
            lhs, rhs = sorted((lhs, rhs), key=known.index)
        if op == "|" and not re.fullmatch(r"t[1-9][0-9]*", rhs):
            raise ModelError(f"'{statement}': thresholds are named t1, t2 and so on.")
        return lhs, op, rhs

    def _add(self, statement: Statement) -> None:
        # As in lavaan, `NA*x + a*x` gives one parameter both modifiers.
        key = self.key(statement)
        if earlier := self.statements.get(key):
            modifiers = earlier.modifiers + statement.modifiers
            statement = replace(
                earlier, modifiers=modifiers, start=statement.start or earlier.start
            )
        self.statements[key] = statement

    def _check_depth(self) -> None:
        for factor, names in self.indicators.items():
            for name in names:
                if name == factor:
                    raise ModelError(f"Factor {factor!r} is its own indicator; rename the factor.")
                if any(below in self.indicators for below in self.indicators.get(name, ())):
                    raise ModelError(
                        f"'{factor} =~ {name}': factors above the second order are not supported."
                    )
