"""The names by which the syntax can point at a parameter."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

from lvmodels.errors import ModelError, suggestion
from lvmodels.spec.expressions import names
from lvmodels.spec.parameter import Parameter
from lvmodels.spec.structure import Key, Structure
from lvmodels.spec.syntax import Statement


class Labels:
    """The user's labels, and lavaan's automatic ones: `f=~x2`, `f=~x2.g2` and `.p2.`."""

    def __init__(self, structure: Structure, rows: Sequence[Parameter]) -> None:
        self.structure, self.rows = structure, rows
        self.written = {row.label: i for i, row in reversed(list(enumerate(rows))) if row.label}

    def used_by(self, statement: Statement) -> dict[str, int]:
        """The row behind each label in a constraint or definition."""
        places = {}
        for name in names(statement.expression):
            if name in self.structure.definitions:
                continue
            place = self.written.get(name, self.named(name))
            if place is None and re.fullmatch(r"\.p[1-9][0-9]{0,8}\.", name):
                place = self._numbered(name)
            if place is not None:
                places[name] = place
            elif name != "pi":
                raise ModelError(
                    f"'{statement}': No parameter is labelled {name!r}."
                    f"{suggestion(name, self.written)}"
                )
        return places

    def named(self, label: str) -> int | None:
        """The row that a label such as `f=~x2` or `x2~1.g2` spells out."""
        if "~" not in label and "|" not in label:
            return None
        if (spelled := "".join(label.split())) not in self._by_name:
            raise ModelError(
                f"The label {label!r} names no parameter.{suggestion(spelled, self._by_name)}"
            )
        return self._by_name[spelled]

    @cached_property
    def _by_name(self) -> dict[str, int]:
        by_name = {}
        for i, row in enumerate(self.rows):
            group = f".g{row.group + 1}" if row.group else ""
            for name in (row.name, f"{row.rhs}~~{row.lhs}") if row.op == "~~" else (row.name,):
                by_name["".join(name.split()) + group] = i
        return by_name

    def _numbered(self, label: str) -> int | None:
        """lavaan counts the written parameters, then those it adds, and then the next group's."""
        order = self._lavaan_order
        group, place = divmod(int(label[2:-1]) - 1, len(order))
        is_added = group or place >= len(self.structure.statements)
        has_phantom = not all(self.structure.indicators.values())
        is_ordinal = any(row.op == "|" for row in self.rows)
        is_unusual = self.structure.blocks or self.structure.has_regressions or has_phantom
        if is_unusual or (is_added and is_ordinal):
            raise ModelError(
                f"The automatic label {label} is not supported in this model, where lavaan's "
                "numbering depends on its options. Give the parameter a label, as in a*x2."
            )
        wanted = order[place], group
        return next((i for i, r in enumerate(self.rows) if (r.key, r.group) == wanted), None)

    @cached_property
    def _lavaan_order(self) -> list[Key]:
        structure = self.structure
        indicators = dict.fromkeys(rhs for _, op, rhs in structure.statements if op == "=~")
        factors = list(structure.indicators)
        variables = [*(name for name in indicators if name not in factors), *factors]
        pairs = combinations((f for f in factors if f not in indicators), 2)
        added = [
            *((name, "~~", name) for name in variables),
            *(structure.key(Statement(a, "~~", b)) for a, b in pairs),
            *((name, "~1", "") for name in variables),
        ]
        return list(dict.fromkeys([*structure.statements, *added]))
