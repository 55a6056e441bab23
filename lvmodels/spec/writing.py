"""From a parameter table back to syntax."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from lvmodels.spec.parameter import Parameter
from lvmodels.spec.structure import Key
from lvmodels.spec.tokens import quote


def written_out(table: Sequence[Parameter], terms: Mapping[str, Sequence[str]] = {}) -> str:
    """Syntax that states every value, tie and constraint, and so leaves nothing to a default.

    Covariates, given with their `terms`, keep their columns' names and their sample's moments.
    """
    columns = {term: name for name, listed in terms.items() for term in listed}
    table = [row for row in table if row.lhs not in columns]
    n_groups = 1 + max(row.group for row in table)
    by_key: dict[Key, dict[int, Parameter]] = defaultdict(dict)
    for row in sorted(table, key=lambda row: row.op != "=~"):
        by_key[row.key][row.group] = row
    shared = Counter(row.free for row in table if row.free >= 0)
    lines, constraints = [], list[str]()
    for k, ((lhs, op, rhs), by_group) in enumerate(by_key.items()):
        rows = [by_group.get(g, Parameter(lhs, op, rhs, g)) for g in range(n_groups)]
        values = ["NA" if row.value is None else repr(row.value) for row in rows]
        labels = [f"p{row.free}" if row.free >= 0 else f"q{k}_{row.group}" for row in rows]
        constraints += _constraints(rows, labels)
        needs_label = n_groups > 1 or shared[rows[0].free] > 1 or any(row.terms for row in table)
        modifiers = "".join(
            f"{_vector(m)}*" for m in ([values, labels] if needs_label else [values])
        )
        if rhs in columns:
            rhs = columns[rhs]
            modifiers *= len(terms[rhs]) == 1  # several levels cannot each be given one
        lines.append(f"{quote(lhs)} {op.removesuffix('1')} {modifiers}{quote(rhs) if rhs else 1}")
    return "\n".join([*lines, *constraints])


def _vector(entries: list[str]) -> str:
    return entries[0] if len(entries) == 1 else f"c({', '.join(entries)})"


def _constraints(rows: list[Parameter], labels: list[str]) -> Iterator[str]:
    for row, label in zip(rows, labels, strict=True):
        if row.terms:
            yield f"{label} == {row.offset!r}" + "".join(f" + {w!r}*p{i}" for i, w in row.terms)
