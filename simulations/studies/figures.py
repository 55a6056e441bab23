"""The papers' figures, drawn from our results."""

from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lvmodels import style
from simulations.studies import eap_analysis, forest_analysis
from simulations.studies.forests import OURS

BLUE, ORANGE, GREEN = style.COLOURS[:3]
#: The paper too draws SGM and MMGM as one, since their scores agree.
_APPROACHES = {
    "MGM": ("MGM", BLUE),
    "SGM": ("SGM and MMGM", ORANGE),
    "two-step": ("Two-step", GREEN),
}


def eap_figures(table: pd.DataFrame) -> dict[str, Figure]:
    """The second paper's Figures 1 to 3, by file name."""
    table = table.dropna(subset="rmsd")
    rmsd = _by_approach(table, "true_sd", "rmsd")
    ends = np.array([table["true_sd"].min(), table["true_sd"].max()])
    mgm_line = np.polyval(eap_analysis.rmsd_line(table[table["method"] == "MGM"]), ends)
    for ax, method in zip(rmsd.axes, _APPROACHES, strict=True):
        own_line = np.polyval(eap_analysis.rmsd_line(table[table["method"] == method]), ends)
        lines = ax.plot(ends, own_line, "k-", ends, mgm_line, "k--", linewidth=1)
    rmsd.axes[-1].legend(lines, ["Own line", "MGM's line"], loc="upper left", frameon=False)
    return {
        "figure1": _by_approach(table, "true_sd", "reliability_index"),
        "figure2": _by_approach(table, "true_mean", "raw_difference"),
        "figure3": rmsd,
    }


def _by_approach(table: pd.DataFrame, x: str, y: str) -> Figure:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    axes = figure.subplots(1, len(_APPROACHES), sharex=True, sharey=True)
    for ax, (method, (title, colour)) in zip(axes, _APPROACHES.items(), strict=True):
        rows = table[table["method"] == method]
        opacity = np.clip(2000 / len(rows), 0.1, 0.7)
        ax.scatter(rows[x], rows[y], s=4, color=colour, alpha=opacity, linewidths=0)
        ax.set(title=title, xlabel=f"True {eap_analysis.LABELS[x]}")
        ax.spines[["top", "right"]].set_visible(False)
    label = eap_analysis.LABELS[y]
    if y == "raw_difference":
        label += " (trait - score)"
    axes[0].set_ylabel(label[0].upper() + label[1:])
    return figure


def forest_figure(table: pd.DataFrame) -> Figure:
    """The first paper's Figure 3: each method's accuracy and nonconvergence, a dot per data set."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    methods = list(table["method"].unique())
    _boxes(left, table["accuracy"], table["method"])
    _boxes(right, 100 * forest_analysis.unscored(table), table["method"])
    left.set_yticks(range(len(methods)), [fill(method.capitalize(), 16) for method in methods])
    left.set(xlabel="Spearman correlation with the trait", ylim=(len(methods) - 0.5, -0.5))
    right.set(xlabel="People without a score (%)", xlim=(-3, 103))
    return figure


def _boxes(ax: Axes, values: pd.Series, methods: pd.Series) -> None:
    for place, (method, of_method) in enumerate(values.groupby(methods, sort=False)):
        of_method = of_method.dropna()
        spread = np.linspace(-0.25, 0.25, len(of_method) + 2)[1:-1]
        colour = ORANGE if method in OURS else BLUE
        ax.scatter(of_method, place + spread, s=12, color=colour, alpha=0.6, linewidths=0)
        if len(of_method) >= 10:
            ax.boxplot(
                of_method,
                positions=[place],
                widths=0.6,
                orientation="horizontal",
                showfliers=False,
                manage_ticks=False,
                medianprops={"color": "black"},
            )
    ax.spines[["top", "right"]].set_visible(False)
