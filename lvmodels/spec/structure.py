"""What a model's statements say before any data are seen: its factors, items and paths."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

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

    `items` are the observed variables that the model explains, and end with the `outcomes`, which
    measure no factor. The model is conditional on the `covariates`, which only predict.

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
    outcomes: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()

    @classmethod
    def of(cls, statements: list[Statement]) -> Structure:
        """Collect and check the statements."""
        statements, blocks = merge_blocks(statements)
        indicators = _indicators(statements)
        named = dict.fromkeys(name for listed in indicators.values() for name in listed)
        outcomes, covariates = _outcomes_and_covariates(statements, {*named, *indicators})
        items = (*(name for name in named if name not in indicators), *outcomes)
        if not items:
            raise ModelError(
                "The model defines no factor and no regression; write one as 'f =~ x1 + x2 + x3' "
                "or 'y ~ x'."
            )
        limits.enforce(len(items), limits.ITEMS, "items", ModelError)
        limits.enforce(len(indicators), limits.FACTORS, "factors", ModelError)
        first_order = [f for f, listed in indicators.items() if set(listed) & set(items)]
        factors = (*first_order, *(f for f in indicators if f not in first_order))
        equalities = tuple(s for s in statements if s.op == "==")
        definitions = _in_order_of_use([s for s in statements if s.op == ":="])
        structure = cls(
            items, factors, len(first_order), indicators, {}, equalities, definitions, blocks,
            outcomes, covariates,
        )  # fmt: skip
        structure._check_depth()
        for factor in factors:
            if f"{factor}_se" in factors:
                raise ModelError(f"Rename '{factor}_se': it names the standard errors of a score.")
        for statement in statements:
            if statement.op in ("==", ":="):
                _check_functions(statement)
            elif statement.rhs or statement.op != "=~":
                structure._add(statement)
        structure._check_regressions()
        return structure

    @property
    def has_scale(self) -> bool:
        """Whether some factor has items; a path model has none."""
        return self.n_first_order > 0

    @cached_property
    def regressions(self) -> list[Key]:
        """The keys of the regressions, as written."""
        return [key for key in self.statements if key[1] == "~"]

    @cached_property
    def has_regressions(self) -> bool:
        """Whether this is more than a factor model; covariances of items with factors count."""
        mixed = (
            op == "~~" and (lhs in self.factors) != (rhs in self.factors)
            for lhs, op, rhs in self.statements
        )
        return bool(self.regressions or self.outcomes) or any(mixed)

    @cached_property
    def covariances(self) -> list[Key]:
        """Those written, and as in lavaan's `sem`, those among the factors that nothing explains
        and among the variables that a regression explains and that explain nothing.
        """
        indicators = {name for listed in self.indicators.values() for name in listed}
        explained, predictors = ({key[side] for key in self.regressions} for side in (0, 2))
        exogenous = [f for f in self.factors if f not in indicators | explained]
        last = explained - predictors - indicators
        dependent = [name for name in (*self.factors, *self.items) if name in last]
        pairs = [*combinations(exogenous, 2), *combinations(dependent, 2)]
        written = (key for key in self.statements if key[1] == "~~" and key[0] != key[2])
        return list(dict.fromkeys([*((a, "~~", b) for a, b in pairs), *written]))

    def with_terms(self, terms: Mapping[str, Sequence[str]]) -> Structure:
        """The same model with each covariate replaced by its terms."""
        statements: dict[Key, Statement] = {}
        for key, s in self.statements.items():
            names = terms.get(s.rhs, ()) if s.op == "~" else ()
            labels = [x for values in s.modifiers for x in values if isinstance(x, str) and x]
            if len(names) > 1 and labels:
                raise ModelError(
                    f"'{s}': the label {labels[0]!r} would make the effects of all levels of "
                    f"{s.rhs!r} equal. To label them, give each level a 0/1 column."
                )
            by_term = {(s.lhs, s.op, name): replace(s, rhs=name) for name in names}
            statements |= by_term or {key: s}
        covariates = tuple(term for name in self.covariates for term in terms[name])
        return replace(self, statements=statements, covariates=covariates)

    @property
    def covarying_items(self) -> list[str]:
        """The items that covary with another beyond what the factors explain."""
        absent = {key for key, s in self.statements.items() if s.modifiers == ((0.0,),)}
        present = (key for key in self.covariances if key not in absent)
        return [name for key in present for name in key[::2] if name in self.items]

    @cached_property
    def exact_indicators(self) -> set[str]:
        """Those without a residual: a factor's only indicator, if it loads on no other factor."""
        uses = Counter(name for listed in self.indicators.values() for name in listed)
        only = (listed[0] for listed in self.indicators.values() if len(listed) == 1)
        return {n for n in only if uses[n] == 1 and (n, "~~", n) not in self.statements}

    def key(self, statement: Statement) -> Key:
        """The parameter that a statement names, with covariances in one fixed order."""
        lhs, op, rhs = statement.lhs, statement.op, statement.rhs
        known = (*self.factors, *self.items)
        for name in (lhs, rhs) if op in ("~~", "=~") else (lhs,):
            if name not in known:
                raise ModelError(
                    f"'{statement}' names {name!r}, which is neither a factor nor a variable that "
                    f"the model explains.{suggestion(name, known)}"
                )
        if op == "~~":
            lhs, rhs = sorted((lhs, rhs), key=known.index)
        if op == "|" and rhs not in EXTRAS and not re.fullmatch(r"t[1-9][0-9]*", rhs):
            raise ModelError(f"'{statement}': thresholds are named t1, t2 and so on.")
        return lhs, op, rhs

    def _add(self, statement: Statement) -> None:
        # As in lavaan, `NA*x + a*x` gives one parameter both modifiers.
        key = self.key(statement)
        earlier = self.statements.get(key)
        self.statements[key] = earlier.joined(statement) if earlier else statement

    def _check_regressions(self) -> None:
        for lhs, _, rhs in self.regressions:
            if lhs == rhs:
                raise ModelError(f"'{lhs} ~ {rhs}': a variable cannot be regressed on itself.")
            if (rhs, "=~", lhs) in self.statements:
                raise ModelError(f"'{lhs} ~ {rhs}' is the loading '{rhs} =~ {lhs}' over again.")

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
    return {factor: list(filter(None, listed)) for factor, listed in indicators.items()}


def _outcomes_and_covariates(
    statements: list[Statement], known: set[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """As in lavaan, a predictor whose variance, covariance or mean is written is explained too."""
    links = (s for s in statements if s.op == "~" or (s.op == "~~" and s.lhs != s.rhs))
    observed = dict.fromkeys(name for s in links for name in (s.lhs, s.rhs) if name not in known)
    explained = {s.lhs for s in statements if s.op in ("~", "~~", "~1")}
    explained |= {s.rhs for s in statements if s.op == "~~"}
    return (
        tuple(name for name in observed if name in explained),
        tuple(name for name in observed if name not in explained),
    )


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
