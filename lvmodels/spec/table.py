"""The parameter table: the user's statements, lavaan's defaults and every equality."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from scipy.cluster.hierarchy import DisjointSet

from lvmodels.data.codebook import Codebook
from lvmodels.errors import ModelError, suggestion
from lvmodels.spec.invariance import Invariance, parameter_class
from lvmodels.spec.structure import Key, Structure
from lvmodels.spec.syntax import Statement


@dataclass(frozen=True)
class Parameter:
    """A row of the table. `free` is its place in the free vector, or -1 if fixed at `value`."""

    lhs: str
    op: str
    rhs: str
    group: int
    label: str = ""
    free: int = -1
    value: float | None = None
    start: float | None = None

    @property
    def key(self) -> Key:
        """What the parameter is, whatever its group."""
        return self.lhs, self.op, self.rhs

    @property
    def name(self) -> str:
        """The parameter as lavaan abbreviates it, such as `f=~x2` or `x2|t1`."""
        return "".join(self.key)

    @property
    def subject(self) -> str:
        """The item or factor that the parameter describes."""
        return self.rhs if self.op == "=~" else self.lhs


def build_table(
    structure: Structure, codebook: Codebook, invariance: Invariance, std_lv: bool
) -> list[Parameter]:
    """One row per parameter and group, except for items that nothing in a group informs."""
    n_groups = codebook.n_groups
    defaults = _Defaults(structure, codebook, invariance, std_lv)
    keys = list(defaults.keys())
    _check_names(structure, invariance, keys)
    rows = [
        _modified(Parameter(*key, g, value=defaults.value(key, g)), structure, n_groups)
        for g in range(n_groups)
        for key in keys
    ]
    ties = _ties(rows, _equal_across_groups(structure, invariance, keys))
    fixed = [(i, row.value) for i, row in enumerate(rows) if row.value is not None]
    values = _tied_values(ties, [*fixed, *_apply_equalities(ties, structure, rows)], rows)
    informed = {ties[i] for i, row in enumerate(rows) if defaults.asked(row.subject, row.group)}
    places: dict[Hashable, int] = {}
    table = []
    for i, row in enumerate(rows):
        if ties[i] in informed:
            value = values.get(ties[i])
            free = places.setdefault(ties[i], len(places)) if value is None else -1
            table.append(Parameter(*row.key, row.group, row.label, free, value, row.start))
    return table


class _Defaults:
    """Which parameters exist, and which are fixed, where the user has not said."""

    def __init__(
        self, structure: Structure, codebook: Codebook, invariance: Invariance, std_lv: bool
    ) -> None:
        self.structure, self.codebook = structure, codebook
        self.invariance, self.std_lv = invariance, std_lv

    def keys(self) -> Iterator[Key]:
        items, factors = self.structure.items, self.structure.factors
        written = self.structure.statements
        yield from (key for key in written if key[1] == "=~")
        for item, categories in self.codebook.categories.items():
            yield from ((item, "|", f"t{k}") for k in range(1, len(categories)))
        yield from ((name, "~~", name) for name in (*items, *factors))
        explained = {rhs for _, op, rhs in written if op == "=~"}
        exogenous = [f for f in factors if f not in explained]
        covariances = [(a, "~~", b) for a, b in combinations(exogenous, 2)]
        covariances += [key for key in written if key[1] == "~~" and key[0] != key[2]]
        yield from dict.fromkeys(covariances)
        yield from ((name, "~1", "") for name in (*items, *factors))

    def asked(self, name: str, group: int) -> bool:
        return name not in self.codebook.unasked[group]

    def value(self, key: Key, group: int) -> float | None:
        lhs, _, rhs = key
        is_ordinal = lhs in self.codebook.categories
        written = key in self.structure.statements
        match parameter_class(key, self.structure):
            case "loadings" if not self.std_lv and rhs == self._marker(lhs, group):
                return 1.0
            case "residuals" if is_ordinal and not written:
                return 1.0
            case "residuals" if not written and self._is_only_indicator(lhs):
                return 0.0
            case "intercepts" if is_ordinal and not written:
                return 0.0
            case "lv.variances" if self.std_lv and not (group and self._shares_unit(lhs)):
                return 1.0
            case "means" if not written and not (group and self._shares_origin(lhs)):
                return 0.0
        return None

    def _marker(self, factor: str, group: int) -> str | None:
        names = self.structure.indicators[factor]
        if group and self._shares_unit(factor):
            return None  # tied to the reference group's marker, or freed by `group_partial`
        return next((name for name in names if self.asked(name, group)), None)

    def _is_only_indicator(self, item: str) -> bool:
        return [item] in self.structure.indicators.values()

    def _shares_unit(self, factor: str) -> bool:
        names = self.structure.indicators[factor]
        return any(self.invariance.ties((factor, "=~", name), "loadings") for name in names)

    def _shares_origin(self, factor: str) -> bool:
        items = [n for n in self.structure.indicators[factor] if n in self.structure.items]
        return any(
            self.invariance.ties((item, "|", "t1"), "thresholds")
            if item in self.codebook.categories
            else self.invariance.ties((item, "~1", ""), "intercepts")
            for item in items
        )


def _check_names(structure: Structure, invariance: Invariance, keys: list[Key]) -> None:
    unknown = {*structure.statements, *invariance.partial} - set(keys)
    if not unknown:
        return
    key, reason = min(unknown), "is not a parameter of this model"
    if key[1] == "|":
        count = sum(known[:2] == key[:2] for known in keys)
        reason = f"does not exist: {key[0]!r} has {count} thresholds"
        reason += "" if count else ", as it is not declared ordered"
    raise ModelError(f"'{Statement(*key)}' {reason}.")


def _modified(row: Parameter, structure: Structure, n_groups: int) -> Parameter:
    statement = structure.statements.get(row.key)
    if statement is None:
        return row

    def own[T](values: Sequence[T]) -> T:
        if len(values) not in (1, n_groups):
            raise ModelError(f"'{statement}' has {len(values)} modifiers for {n_groups} group(s).")
        return values[row.group % len(values)]

    for modifier in map(own, statement.modifiers):
        if isinstance(modifier, str):
            row = replace(row, label=modifier)
        else:
            row = replace(row, value=modifier)
    return replace(row, start=own(statement.start)) if statement.start else row


def _equal_across_groups(structure: Structure, invariance: Invariance, keys: list[Key]) -> set[Key]:
    """A parameter with a modifier per group, as in `c(a, b)*x`, is left to those modifiers."""
    by_group = {
        key
        for key, statement in structure.statements.items()
        if any(len(values) > 1 for values in statement.modifiers)
    }
    return {key for key in keys if invariance.ties(key, parameter_class(key, structure))} - by_group


def _ties(rows: list[Parameter], equal: set[Key]) -> DisjointSet:
    """Sets of rows that are one parameter, each with the labels and keys that tie them."""
    labels = {row.label for row in rows if row.label}
    ties = DisjointSet([*range(len(rows)), *labels, *equal])
    for i, row in enumerate(rows):
        if row.label:
            ties.merge(i, row.label)
        if row.key in equal:
            ties.merge(i, row.key)
    return ties


def _apply_equalities(
    ties: DisjointSet, structure: Structure, rows: list[Parameter]
) -> list[tuple[int, float]]:
    """Merge the labels of each `a == b`, and return the rows that an `a == 0.5` fixes."""
    labelled = {row.label: i for i, row in enumerate(rows) if row.label}
    fixed = []
    for equality in structure.equalities:
        for label in filter(None, (equality.lhs, equality.rhs)):
            if label not in labelled:
                raise ModelError(
                    f"No parameter is labelled {label!r}.{suggestion(label, labelled)}"
                )
        match equality.rhs, equality.modifiers:
            case "", ((float(value),),):
                fixed.append((labelled[equality.lhs], value))
            case _, ():
                ties.merge(equality.lhs, equality.rhs)
            case _:
                raise ModelError(f"'{equality}': == can only equate a label to a label or number.")
    return fixed


def _tied_values(
    ties: DisjointSet, fixed: list[tuple[int, float]], rows: list[Parameter]
) -> dict[Hashable, float]:
    """A parameter tied to a fixed one is fixed too."""
    values: dict[Hashable, float] = {}
    for i, value in fixed:
        if values.setdefault(ties[i], value) != value:
            raise ModelError(
                f"{rows[i].name} is fixed at {value:g} but tied to a parameter fixed at "
                f"{values[ties[i]]:g}."
            )
    return values
