"""A `Bias` in words and small tables, whatever model it came from."""

from typing import Any

import pandas as pd

from lvmodels.moderation.bias import Bias
from lvmodels.reporting import summary

_LARGEST, _MOST_MOVED = 8, 4  # levels shown of a covariate that has more
_MOST_ITEM_ROWS, _MOST_NAMES = 6, 12
_NEGLIGIBLE = 0.02  # trait SDs


def findings(bias: Bias) -> pd.Series:
    """The answer, as a phrase per topic."""
    phrases = {"Bias": _biased_items(bias), "Gaps": _largest_correction(bias)}
    if bias.ambiguous:
        phrases["Ambiguous"] = _ambiguity(bias)
    return pd.Series(phrases, name="bias")


def main_gaps(bias: Bias) -> pd.DataFrame:
    """The gaps, but of many levels only the commonest and those that bias moves most."""
    gaps, keys = bias.gaps, ["factor", "covariate"]
    is_large = gaps.groupby(keys).cumcount() < _LARGEST
    others = gaps.assign(moved=_movement(gaps))[~is_large]
    most_moved = others.sort_values("moved").groupby(keys).tail(_MOST_MOVED)
    return gaps[is_large | gaps.index.isin(most_moved.index)]


def flagged_items(bias: Bias) -> pd.DataFrame:
    """The flagged rows by covariate, the largest effect first."""
    flagged = bias.items[bias.items["flagged"]].drop(columns="flagged")
    order = {name: place for place, name in enumerate(bias.items["covariate"].unique())}
    flagged = flagged.sort_values("effect", key=abs, ascending=False)
    return flagged.sort_values("covariate", key=lambda names: names.map(order), kind="stable")


def sections(bias: Bias) -> dict[str, str]:
    """A summary's tables, by title."""
    tables = _tables(bias)
    return {
        "Gaps, in trait SDs": abridged(tables["main_gaps"], len(bias.gaps), "bias().gaps"),
        "Biased items, in their own points": abridged(
            tables["main_items"], len(tables["flagged"]), "bias().items"
        ),
    }


def page_parts(bias: Bias, with_plots: bool = True) -> dict[str, Any]:
    """What the macros of bias.html take."""
    parts: dict[str, Any] = {"findings": findings(bias), "plots": {}, **_tables(bias)}
    if with_plots and len(bias.gaps):
        from lvmodels.reporting.bias_plots import plot_bias, plot_gaps

        parts["plots"] = {"gaps": plot_gaps(main_gaps(bias)), "items": plot_bias(bias)}
    return parts


def abridged(shown: pd.DataFrame, n_rows: int, where: str) -> str:
    """A table as text, saying where the rest of it is."""
    if not n_rows:
        return "None."
    rest = f"\nand {n_rows - len(shown):,} more in {where}" if len(shown) < n_rows else ""
    return summary.printed(shown) + rest


def in_words(table: pd.DataFrame) -> pd.DataFrame:
    """With levels as text, so that a code or a year is not set as a quantity."""
    return table.assign(level=table["level"].map(str), reference=table["reference"].map(str))


def _tables(bias: Bias) -> dict[str, pd.DataFrame]:
    gaps, flagged = in_words(bias.gaps), in_words(flagged_items(bias))
    if gaps["factor"].nunique() == 1:
        del gaps["factor"]
    gaps["ambiguous"] = gaps["ambiguous"].map({True: "yes", False: ""})
    if not bias.ambiguous:
        del gaps["ambiguous"]
    return {
        "gaps": gaps,
        "main_gaps": gaps.loc[main_gaps(bias).index],
        "flagged": flagged,
        "main_items": flagged.groupby("covariate").head(_MOST_ITEM_ROWS),
    }


def _biased_items(bias: Bias) -> str:
    by_covariate = flagged_items(bias).groupby("covariate", sort=False)["item"].unique()
    if by_covariate.empty:
        return "No item is detectably biased along any covariate."
    n_items = bias.items["item"].nunique()
    parts = [
        f"{'every item' if len(items) == n_items else _names(list(items))} along {name}"
        for name, items in by_covariate.items()
    ]
    sound = [name for name in bias.items["covariate"].unique() if name not in by_covariate]
    rest = f" No bias shows along {_names(sound)}." if sound else ""
    return f"People of equal trait answer these items differently: {'; '.join(parts)}.{rest}"


def _movement(gaps: pd.DataFrame) -> pd.Series:
    """In widths of the interval, so that levels of a few people do not lead."""
    return (gaps["adjusted"] - gaps["naive"]).abs() / (gaps["upper"] - gaps["lower"])


def _largest_correction(bias: Bias) -> str:
    gaps = bias.gaps[(bias.gaps["adjusted"] - bias.gaps["naive"]).abs() >= _NEGLIGIBLE]
    if gaps.empty:
        return f"Allowing for bias moves no gap between groups by {_NEGLIGIBLE} trait SDs or more."
    gap = gaps.loc[_movement(gaps).idxmax()]
    return (
        f"The gap that moves most for its precision is that of {gap['covariate']}, {gap['level']} "
        f"against {gap['reference']}. One model for everyone finds a difference in {gap['factor']} "
        f"of "
        f"{gap['naive']:z.2f} SDs, which is {gap['adjusted']:z.2f} once bias is allowed for "
        f"(95% interval {gap['lower']:z.2f} to {gap['upper']:z.2f})."
    )


def _ambiguity(bias: Bias) -> str:
    by_level = bias.gaps.groupby(["covariate", "level"], sort=False)["ambiguous"].any()
    counts = by_level.groupby("covariate", sort=False).agg(["sum", "size"])
    names = [
        f"{name} ({n_ambiguous} of {n} levels)" if n > 1 else str(name)
        for name, n_ambiguous, n in counts.itertuples()
        if n_ambiguous
    ]
    return (
        f"Along {_names(names)}, the size of the gap depends on which items are taken to be "
        "sound, and the answers fit more than one choice about equally. The intervals cover these "
        "choices. Anchor items that you can defend would narrow them."
    )


def _names(names: list[str]) -> str:
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
