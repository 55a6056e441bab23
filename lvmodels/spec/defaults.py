"""The parameters that lavaan's `sem` adds to those written, and the values that it fixes."""

from collections.abc import Iterator

from lvmodels.data.codebook import Codebook
from lvmodels.families import FAMILIES
from lvmodels.spec.invariance import Invariance, parameter_class
from lvmodels.spec.structure import Key, Structure


class Defaults:
    """Which parameters exist, and which are fixed, where the user has not said."""

    def __init__(
        self, structure: Structure, codebook: Codebook, invariance: Invariance, std_lv: bool
    ) -> None:
        self.structure, self.codebook = structure, codebook
        self.invariance, self.std_lv = invariance, std_lv

    def keys(self) -> Iterator[Key]:
        """Every parameter of one group."""
        items, factors = self.structure.items, self.structure.factors
        written = self.structure.statements
        yield from (key for key in written if key[1] == "=~")
        yield from self.structure.regressions
        for item, categories in self.codebook.categories.items():
            yield from ((item, "|", f"t{k}") for k in range(1, len(categories)))
            yield from ((item, "|", name) for name in FAMILIES[self.codebook.family(item)].extras)
        yield from ((name, "~~", name) for name in (*items, *factors))
        yield from self.structure.covariances
        yield from ((name, "~1", "") for name in (*items, *factors))

    def asked(self, name: str, group: int) -> bool:
        """Whether anyone in the group answered an item; true of a factor."""
        return name not in self.codebook.unasked[group]

    def value(self, key: Key, group: int) -> float | None:
        """What a parameter is fixed at, or None if it is free."""
        lhs, _, rhs = key
        is_ordinal = lhs in self.codebook.categories
        written = key in self.structure.statements
        match parameter_class(key, self.structure):
            case "loadings" if not self.std_lv and rhs == self._marker(lhs, group):
                return 1.0
            case "residuals" if is_ordinal and not written:
                return 1.0
            case "residuals" | "lv.variances" if lhs in self.structure.exact_indicators:
                return 0.0
            case "intercepts" if is_ordinal and not written:
                return 0.0
            case "lv.variances" if self.std_lv and (
                written or not (group and self._shares_unit(lhs))
            ):
                return 1.0
            case "means" if not written and not (group and self._shares_origin(lhs)):
                return 0.0
        return None

    def _marker(self, factor: str, group: int) -> str | None:
        names = self.structure.indicators[factor]
        if group and self._shares_unit(factor):
            return None  # tied to the reference group's marker, or freed by `group_partial`
        return next((name for name in names if self.asked(name, group)), None)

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
