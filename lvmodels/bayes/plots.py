"""The figures of the posterior's diagnostics."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lvmodels import style
from lvmodels.errors import require_choice

_MOST_POINTS = 3000
_MOST_PAIRS = 12


def against_score(
    people: pd.DataFrame, factor: str | None, score: str, labels: Mapping[str, str], sharey: bool
) -> Figure:
    """A panel for each labelled column, with a colour for each group."""
    factors = people.index.unique("factor").tolist()
    factor = factors[0] if factor is None else factor
    require_choice("factor", factor, factors)
    shown = people.xs(factor, level="factor").dropna(subset=score).drop_duplicates()
    shown = shown.iloc[:: 1 + len(shown) // _MOST_POINTS]
    figure, axes = style.panels(len(labels), sharex=True, sharey=sharey)
    handles = {}
    for (column, label), ax in zip(labels.items(), axes, strict=True):
        for g, (name, part) in enumerate(shown.groupby("member_of", observed=True)):
            colour = style.colour(g)
            handles[name] = ax.scatter(part[score], part[column], 9, colour, alpha=0.55, lw=0)
        ax.set(title=style.literal(label), xlabel=style.literal(f"Score on {factor}"))
    if len(handles) > 1:
        style.legend(figure, handles, "Group")
    return figure


def person_fit(people: pd.DataFrame) -> Figure:
    """The p-values' histogram, against the height it would have if they were uniform."""
    figure, (ax,) = style.panels(1, (4.6, 2.8))
    p = people["pvalue"].dropna()
    ax.hist(p, 20, range=(0, 1), color=style.colour(0), edgecolor="white")
    ax.axhline(len(p) / 20, color=style.GREY, linestyle="--", linewidth=1)
    ax.set(title="Person fit", xlabel="Posterior predictive p-value", ylabel="People")
    return figure


def predictive_checks(
    categories: pd.DataFrame, sums: pd.DataFrame, pairs: pd.DataFrame, group: object
) -> Figure:
    """A panel for each check. Points outside their interval have another colour."""
    groups = sums.index.unique("group").tolist()
    group = groups[0] if group is None else group
    require_choice("group", group, groups)
    categories, sums, pairs = (
        table[table.index.get_level_values("group") == group].droplevel("group")
        for table in (categories, sums, pairs)
    )
    figure, axes = style.panels(1 + (len(categories) > 0) + (len(pairs) > 0), (3.8, 3.0))
    handles = _intervals(axes[0], sums.index.to_numpy(), sums)
    axes[0].set(title="Sum scores", xlabel="Sum of the answers", ylabel="Share of people")
    if len(categories):
        items, names = pd.factorize(categories.index.get_level_values("item"))
        x = np.arange(len(categories)) + 2 * items
        _intervals(axes[1], x, _less_expected(categories))
        middles = [x[items == j].mean() for j in range(len(names))]
        axes[1].set_xticks(middles, map(style.literal, names), rotation=90 * (len(names) > 6))
        axes[1].set(title="Category shares", ylabel="Observed less expected")
    if len(pairs):
        excess = _less_expected(pairs).sort_values("observed", key=np.abs, ascending=False)
        worst = excess[:_MOST_PAIRS]
        _intervals(axes[-1], np.arange(len(worst)), worst)
        labels = [style.literal(f"{a}, {b}") for a, b in worst.index]
        axes[-1].set_xticks(range(len(worst)), labels, rotation=90)
        axes[-1].set(title="Item correlations, worst first", ylabel="Observed less expected")
    style.legend(figure, handles, f"Group {group}" if len(groups) > 1 else "")
    return figure


def _less_expected(table: pd.DataFrame) -> pd.DataFrame:
    return table[["observed", "lower", "upper"]].sub(table["expected"], axis=0)


def _intervals(ax: Axes, x: np.ndarray, table: pd.DataFrame) -> dict[str, object]:
    observed = table["observed"].to_numpy()
    inside = table["observed"].between(table["lower"], table["upper"]).to_numpy()
    return {
        "90% predicted": ax.vlines(x, table["lower"], table["upper"], "#c3c8d0", linewidth=3),
        "Observed": ax.scatter(x[inside], observed[inside], 12, style.colour(0), zorder=3),
        "Outside": ax.scatter(x[~inside], observed[~inside], 14, style.colour(1), zorder=3),
    }
