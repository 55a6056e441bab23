"""Pictures of a `Bias`: the gaps between groups, and the items behind them."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lvmodels import style
from lvmodels.moderation.bias import Bias


def plot_gaps(gaps: pd.DataFrame) -> Figure:
    """Rows of `Bias.gaps`, naive and adjusted, with a panel for each factor."""
    keys = gaps[["covariate", "level", "reference"]]
    labels = pd.Series([f"{c}: {a} vs {b}" for c, a, b in keys.to_numpy()], gaps.index)
    order = pd.Series(pd.factorize(gaps["covariate"])[0], gaps.index).sort_values(kind="stable")
    rows, n_factors = pd.Index(labels[order.index].unique()), gaps["factor"].nunique()
    size = 5.0 if n_factors == 1 else 2.6, 0.24 * len(rows) + 0.6
    figure, axes = style.panels(n_factors, size, sharex=True, sharey=True)
    figure.set_figwidth(figure.get_figwidth() + 0.065 * max(map(len, rows)))
    handles = {}
    for ax, (factor, part) in zip(axes, gaps.groupby("factor", sort=False), strict=True):
        y = rows.get_indexer(pd.Index(labels[part.index]))
        ax.axvline(0, color=style.GREY, linewidth=0.8)
        (handles["naive"],) = ax.plot(part["naive"], y, "o", color=style.GREY, mfc="white")
        for place, name in enumerate(["adjusted", "adjusted,\nambiguous"]):
            if (chosen := (part["ambiguous"] == bool(place)).to_numpy()).any():
                some, colour = part[chosen], style.colour(place)
                ax.hlines(y[chosen], some["lower"], some["upper"], color=colour)
                (handles[name],) = ax.plot(some["adjusted"], y[chosen], "o", color=colour, ms=4.5)
        ax.set_yticks(range(len(rows)), map(style.literal, rows))
        ax.set(xlabel=f"Gap in {style.literal(factor)}, in SDs", ylim=(len(rows) - 0.4, -0.6))
    style.legend(figure, handles)
    return figure


def plot_bias(bias: Bias) -> Figure:
    """Items by covariates. A flagged pair shows its largest effect, and a count of its levels."""
    table = bias.items
    items, covariates = (pd.Index(table[name].unique()) for name in ("item", "covariate"))
    n_levels = table.groupby("covariate").size() // len(items)
    figure, (ax,) = style.panels(1, (1.15 * len(covariates) + 1.2, 0.36 * len(items) + 0.7))
    effects, flagged = np.zeros((len(items), len(covariates))), table[table["flagged"]]
    limit = 1.8 * flagged["effect"].abs().max() if len(flagged) else 1.0  # light enough for text
    for _, rows in flagged.groupby(["item", "covariate"]):
        row = rows.loc[rows["effect"].abs().idxmax()]
        y, x = items.get_loc(row["item"]), covariates.get_loc(row["covariate"])
        effects[y, x] = row["effect"]
        text = f"{row['effect']:+.2f}" if row["kind"] == "shift" else row["kind"]
        if (n := n_levels[row["covariate"]]) > 1:
            text += f"\n{len(rows)} of {n} levels"
        ax.text(x, y, text, ha="center", va="center", fontsize=8)
    edges = (np.arange(len(names) + 1) - 0.5 for names in (covariates, items))
    mesh = ax.pcolormesh(*edges, effects, cmap="RdBu_r", clim=(-limit, limit), ec="white", lw=2)
    ax.set_xticks(range(len(covariates)), map(style.literal, covariates))
    ax.set_yticks(range(len(items)), map(style.literal, items))
    if max(map(len, covariates)) > 14:
        ax.tick_params("x", rotation=30)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    ax.invert_yaxis()
    figure.colorbar(mesh, label="Points", shrink=min(1, 8 / len(items))).outline.set_linewidth(0)
    return figure
