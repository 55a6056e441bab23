"""Which parameters are equal across groups."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from lvmodels.errors import ModelError, require_choice
from lvmodels.families import EXTRAS
from lvmodels.spec.structure import Key, Structure
from lvmodels.spec.syntax import parse

INVARIANT_ITEMS = ("loadings", "intercepts", "thresholds")
CLASSES = (
    *INVARIANT_ITEMS,
    *("residuals", "residual.covariances", "means", "lv.variances", "lv.covariances"),
    "regressions",
)


def parameter_class(key: Key, structure: Structure) -> str:
    """The word for a parameter's kind in lavaan's `group.equal`."""
    lhs, op, rhs = key
    latent = lhs in structure.factors
    if op == "~~" and lhs == rhs:
        return "lv.variances" if latent else "residuals"
    if op == "~~" and latent != (rhs in structure.factors):
        return ""  # lavaan has no word for a factor's covariance with an observed variable
    if op == "~":
        return "regressions"
    if op == "~~":
        return "lv.covariances" if latent else "residual.covariances"
    if op == "~1":
        return "means" if latent else "intercepts"
    return "loadings" if op == "=~" else "thresholds"


@dataclass(frozen=True)
class Invariance:
    """The classes held equal, less single parameters (`partial`) and whole items."""

    equal: frozenset[str]
    partial: frozenset[Key]
    partial_items: frozenset[str]

    @classmethod
    def of(cls, structure: Structure, equal: Sequence[str], partial: Sequence[str]) -> Invariance:
        """Read `group_equal` and `group_partial`."""
        for word in equal:
            require_choice("Each of group_equal", word, (*CLASSES, *sorted(EXTRAS)))
        if structure.blocks and equal:
            raise ModelError(
                "group: blocks state each group's model in full. Pass group_equal=[], and give "
                "equal parameters the same label."
            )
        partial = [unicodedata.normalize("NFC", text) for text in partial]
        items = frozenset(text for text in partial if text in structure.items)
        keys: set[Key] = set()
        for text in partial:
            if text not in items:
                try:
                    keys.update(structure.key(statement) for statement in parse(text))
                except ModelError as error:
                    raise ModelError(
                        f"group_partial has {text!r}, which is not an item or a parameter such as "
                        f"'f =~ x2', 'x2 ~ 1' or 'x2 | t1'. {error}"
                    ) from None
        return cls(frozenset(equal), frozenset(keys), items)

    def with_terms(self, terms: Mapping[str, Sequence[str]]) -> Invariance:
        """The same with each covariate replaced by its terms."""
        keys = ((*key[:2], term) for key in self.partial for term in terms.get(key[2], key[2:]))
        return replace(self, partial=frozenset(keys))

    def ties(self, key: Key, kind: str) -> bool:
        """Whether the parameter, of class `kind`, has one value in all groups."""
        is_named_extra = key[1] == "|" and key[2] in self.equal
        return (kind in self.equal or is_named_extra) and not self.frees(key)

    def frees(self, key: Key) -> bool:
        """Whether the parameter, or its item, is an exception."""
        return key in self.partial or key[0] in self.partial_items or key[2] in self.partial_items
