"""The link and the drivers of a moderated forest, which take their verdicts from its `Bias`."""

from dataclasses import dataclass

import pandas as pd

from forest.scale.links import Link
from lvmodels.errors import require_choice
from lvmodels.partition import Bias


@dataclass(frozen=True)
class ModeratedLink(Link):
    """Each covariate has its own link, through the items that are not biased along it.

    `table` also says what an item is `biased_along`, and it `supports` the scale if that is
    nothing. Its `pvalue` remains the test that the leaves' own estimates agree.
    """

    bias: Bias

    @classmethod
    def of(cls, link: Link, bias: Bias) -> ModeratedLink:
        """Anchors support the scale by decree."""
        table, is_biased = link.table.copy(), biased_along(bias)
        names = {item: ", ".join(is_biased.index[where]) for item, where in is_biased.items()}
        table["biased_along"] = table["indicator"].map(names).fillna("")
        is_judged = (table["method"] == "aligned") & table["indicator"].isin(names)
        table.loc[is_judged, "supports"] = table["biased_along"] == ""
        table.loc[is_judged, "method"] = "moderated"
        return cls(link.shifts, link.scales, table, link.errors, link.covariates, bias)

    def is_trusted(self, factor: str, covariate: str | None = None) -> bool:
        """Whether the gaps along a covariate, or along all, have one explanation.

        Chosen anchors must also agree between the leaves.
        """
        require_choice("covariate", covariate, (None, *self.covariates))
        doubtful = self._ambiguous(factor)
        is_clear = not doubtful if covariate is None else covariate not in doubtful
        return is_clear and self._anchors_agree(factor)

    def describe(self) -> list[str]:
        """By factor, the covariates along which comparisons can be trusted, and the others."""
        lines = []
        for factor in self.table["factor"].unique():
            rows, doubtful = self._rows(factor), self._ambiguous(factor)
            anchors = rows.loc[rows["supports"] & (rows["method"] == "anchored"), "indicator"]
            basis = ", ".join(anchors) or "the items that are not biased along it"
            line = f"{factor}: each comparison rests on {basis}."
            if not self._anchors_agree(factor):
                line += " These anchors do not agree between subgroups, so they cannot be trusted."
            elif clear := [name for name in self.covariates if name not in doubtful]:
                line += f" Trusted along {', '.join(clear)}."
            lines.append(line + f" Ambiguous along {', '.join(doubtful)}." * bool(doubtful))
        return lines

    def _ambiguous(self, factor: str) -> list[str]:
        """A second-order factor has the doubts of its first-order ones."""
        gaps, factors = self.bias.gaps, [factor, *self._rows(factor)["indicator"]]
        doubtful = gaps["ambiguous"] & gaps["factor"].isin(factors)
        return gaps.loc[doubtful, "covariate"].unique().tolist()

    def _anchors_agree(self, factor: str) -> bool:
        is_anchored = (self._rows(factor)["method"] == "anchored").all()
        return not is_anchored or super().is_trusted(factor)


def biased_along(bias: Bias) -> pd.DataFrame:
    """Covariates x items: whether it is flagged there, or in a subgroup that names it."""
    flags = bias.items.groupby(["covariate", "item"], sort=False)["flagged"].any()
    table = flags.unstack(sort=False)
    for item, subgroup in bias.interactions[["item", "subgroup"]].to_numpy():
        named = [f" and {name} " in f" and {subgroup}" for name in table.index]
        table.loc[named, item] = True
    return table
