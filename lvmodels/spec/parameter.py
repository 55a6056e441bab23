"""A row of the parameter table."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from lvmodels.families import EXTRAS
from lvmodels.spec.structure import Key

#: Places in the free vector, each with its weight.
type Terms = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class Parameter:
    """A parameter is `free`, at that place in the free vector; or fixed at `value`; or determined
    by linear constraints, as `offset` plus the weighted sum of its `terms`.
    """

    lhs: str
    op: str
    rhs: str
    group: int
    label: str = ""
    free: int = -1
    value: float | None = None
    start: float | None = None
    terms: Terms = ()
    offset: float = 0.0

    @property
    def key(self) -> Key:
        """What the parameter is, whatever its group."""
        return self.lhs, self.op, self.rhs

    @property
    def name(self) -> str:
        """The parameter as lavaan abbreviates it, such as `f=~x2` or `x2|t1`."""
        return "".join(self.key)

    @property
    def is_extra(self) -> bool:
        """Whether this is a family's further parameter, such as guessing."""
        return self.op == "|" and self.rhs in EXTRAS

    @property
    def is_threshold(self) -> bool:
        """Whether this is an ordinal item's threshold."""
        return self.op == "|" and self.rhs not in EXTRAS

    @property
    def subject(self) -> str:
        """The item or factor that the parameter describes."""
        return self.rhs if self.op == "=~" else self.lhs

    @property
    def slopes(self) -> Terms:
        """How the parameter moves with the free vector."""
        return ((self.free, 1.0),) if self.free >= 0 else self.terms

    @property
    def tie(self) -> Hashable:
        """The same for rows that are always equal."""
        return self.free, self.value, self.terms, self.offset

    def freed(self, place: int) -> Parameter:
        """The same parameter, free at this place."""
        return replace(self, free=place, value=None, terms=(), offset=0.0)
