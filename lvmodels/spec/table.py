"""The parameter table: the user's statements, lavaan's defaults and every equality."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

from scipy.cluster.hierarchy import DisjointSet

from lvmodels.data.codebook import Codebook
from lvmodels.data.predictors import Predictors
from lvmodels.errors import ModelError, suggestion
from lvmodels.families import EXTRAS
from lvmodels.spec.blocks import block_order
from lvmodels.spec.constraints import constrained
from lvmodels.spec.defaults import Defaults
from lvmodels.spec.invariance import Invariance, parameter_class
from lvmodels.spec.labels import Labels
from lvmodels.spec.parameter import Parameter
from lvmodels.spec.structure import Key, Structure
from lvmodels.spec.syntax import Statement


def build_table(
    structure: Structure, codebook: Codebook, invariance: Invariance, std_lv: bool
) -> list[Parameter]:
    """One row per parameter and group, except for items that nothing in a group informs."""
    if terms := codebook.predictors.terms_by_column:
        structure, invariance = structure.with_terms(terms), invariance.with_terms(terms)
    defaults = Defaults(structure, codebook, invariance, std_lv)
    keys = list(defaults.keys())
    _check_names(structure, invariance, keys)
    turns: Sequence[int] = range(codebook.n_groups)  # each group's place among the modifiers
    if structure.blocks:
        turns = block_order(structure.blocks, codebook.group_labels)
    rows = [
        _modified(Parameter(*key, g, value=defaults.value(key, g)), structure, turns)
        for g in range(codebook.n_groups)
        for key in keys
    ]
    equal = {key for key in keys if invariance.ties(key, parameter_class(key, structure))}
    ties = DisjointSet([*range(len(rows)), *equal])
    for i, row in enumerate(rows):
        if row.key in equal and not _stands_apart(
            structure.statements.get(row.key), turns[row.group]
        ):
            ties.merge(i, row.key)
    labels = Labels(structure, rows)
    _tie_labels(ties, labels)
    values = _tied_values(ties, rows)
    informed = {ties[i] for i, row in enumerate(rows) if defaults.asked(row.subject, row.group)}
    informed |= {ties[i] for s in structure.equalities for i in labels.used_by(s).values()}
    places: dict[Hashable, int] = {}
    table = []
    for i, row in enumerate(rows):
        if ties[i] in informed:
            value = values.get(ties[i])
            free = places.setdefault(ties[i], len(places)) if value is None else -1
            table.append(Parameter(*row.key, row.group, row.label, free, value, row.start))
    table += _sample_moments(codebook.predictors)
    return constrained(sorted(table, key=lambda row: row.group) if terms else table, structure)


def _sample_moments(predictors: Predictors) -> Iterator[Parameter]:
    """The covariates' variances, covariances and means, fixed as under lavaan's `fixed.x`."""
    terms = list(enumerate(predictors.terms))
    for g, (means, cov) in enumerate(zip(predictors.means, predictors.covs, strict=True)):
        for (a, lhs), (b, rhs) in combinations_with_replacement(terms, 2):
            yield Parameter(lhs, "~~", rhs, g, value=float(cov[a, b]))
        yield from (Parameter(term, "~1", "", g, value=float(means[a])) for a, term in terms)


def _check_names(structure: Structure, invariance: Invariance, keys: list[Key]) -> None:
    unknown = {*structure.statements, *invariance.partial} - set(keys)
    if not unknown:
        return
    key, reason = min(unknown), "is not a parameter of this model"
    if key[1] == "|" and key[2] not in EXTRAS:
        count = sum(known[:2] == key[:2] and known[2] not in EXTRAS for known in keys)
        reason = f"does not exist: {key[0]!r} has {count} thresholds"
        reason += "" if count else ", as it is not declared ordered"
    raise ModelError(f"'{Statement(*key)}' {reason}.")


def _modified(row: Parameter, structure: Structure, turns: Sequence[int]) -> Parameter:
    statement = structure.statements.get(row.key)
    if statement is None:
        return row

    def for_group[T](values: Sequence[T]) -> T:
        if len(values) not in (1, len(turns)):
            raise ModelError(
                f"'{statement}' has {len(values)} modifiers for {len(turns)} group(s)."
            )
        return values[turns[row.group] % len(values)]

    if statement.start and (start := for_group(statement.start)) is not None:
        # As in lavaan, a parameter that is fixed by default stays at its start.
        row = replace(row, start=start, value=None if row.value is None else start)
    for modifier in map(for_group, statement.modifiers):
        if isinstance(modifier, str):
            row = replace(row, label=modifier or row.label)
        else:
            row = replace(row, value=modifier)
    return row


def _stands_apart(statement: Statement | None, turn: int) -> bool:
    """Whether modifiers by group overrule `group_equal`: labels do, and so do different values."""
    for values in statement.modifiers if statement else ():
        has_label = any(isinstance(value, str) and value for value in values)
        differs = len({value for value in values if isinstance(value, float)}) > 1
        if len(values) > 1 and (has_label or differs) and values[turn] != "":
            return True
    return False


def _tie_labels(ties: DisjointSet, labels: Labels) -> None:
    """Rows with one label are one parameter, and so is any row that the label spells out."""
    rows = labels.rows
    for i, row in enumerate(rows):
        if row.label:
            ties.merge(i, labels.written[row.label])
    for label, i in labels.written.items():
        if (named := labels.named(label)) is None:
            continue
        if rows[named].label not in ("", label):
            raise ModelError(
                f"{label!r} points at a parameter that has the label {rows[named].label!r}. Use "
                "that label to make them equal."
            )
        ties.merge(i, named)
    for statement in labels.structure.statements.values():
        for label in statement.equal:
            if labels.named(label) is None and sum(row.label == label for row in rows) < 2:
                others = labels.written.keys() - {label}
                raise ModelError(
                    f"'{statement}' is to equal {label!r}, but no other parameter has that label."
                    f"{suggestion(label, others)}"
                )


def _tied_values(ties: DisjointSet, rows: list[Parameter]) -> dict[Hashable, float]:
    """A parameter tied to a fixed one is fixed too."""
    values: dict[Hashable, float] = {}
    for i, row in enumerate(rows):
        if row.value is not None and values.setdefault(ties[i], row.value) != row.value:
            raise ModelError(
                f"{row.name} is fixed at {row.value:g} but tied to a parameter fixed at "
                f"{values[ties[i]]:g}."
            )
    return values
