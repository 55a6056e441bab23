"""Pictures of a forest."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from forest.records import REASONS
from lvmodels.analysis.style import COLOURS, GREY, Plot, colour, legend, literal, panels
from lvmodels.errors import ModelError

if TYPE_CHECKING:
    from forest.grown import GrownForest

_MOST_BARS = 20


def tree(grown: "GrownForest", number: int) -> Figure:
    """See `GrownForest.plot_tree`."""
    if number not in range(grown.settings.n_trees):
        raise ModelError(f"The trees are numbered 0 to {grown.settings.n_trees - 1}, not {number}.")
    splits = {split.node: split for split in grown.trees.splits if number in split.trees}
    fits = {leaf.node: leaf.fit for leaf in grown.trees.leaves}
    boxes: list[tuple[float, float, str, str]] = []
    edges: list[tuple[int, float, float]] = []
    leaf_rows = iter(range(len(splits) + 1))

    def place(node: int, depth: int, title: str) -> float:
        text = f"{textwrap.fill(title, 26, max_lines=2)}\nn = {grown.trees.nodes[node].n:,}"
        if split := splits.get(node):
            sides = zip(split.children, (split.cut.left, split.cut.right), strict=True)
            below = [
                place(child, depth + 1, grown.space.describe((side,))) for child, side in sides
            ]
            row, shade = float(np.mean(below)), "white"
            edges.extend((depth, row, child) for child in below)
            if split.cut.drivers:
                text += "\n" + textwrap.fill(
                    f"differs in {', '.join(split.cut.drivers)}", 30, max_lines=2
                )
        else:
            fit, row = fits[node], next(leaf_rows)
            text += f", RMSEA {fit.test.rmsea:.3f}" if fit.test else ""
            text += "\n" + textwrap.fill(REASONS.get(fit.verdict, "relevant"), 30)
            shade = "#cdeee3" if fit.verdict == "relevant" else "#eceef1"
        boxes.append((depth, row, text, shade))
        return row

    place(0, 0, "everyone")
    n_columns, n_rows = 1 + max(box[0] for box in boxes), len(splits) + 1
    figure = Plot((2.3 * n_columns, 0.85 * n_rows + 0.2))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, n_columns - 0.5), ylim=(n_rows - 0.4, -0.6))
    ax.axis("off")
    for depth, row, child in edges:
        ax.plot(
            [depth, depth + 0.5, depth + 0.5, depth + 1],
            [row, row, child, child],
            color=GREY,
            lw=0.9,
        )
    for x, y, text, shade in boxes:
        frame = {"boxstyle": "round,pad=0.4", "facecolor": shade, "edgecolor": GREY}
        ax.text(x, y, literal(text), ha="center", va="center", fontsize=8, bbox=frame)
    return figure


def importance(table: pd.DataFrame) -> Figure:
    """Bars of `GrownForest.importance`."""
    shown = table["importance"].head(_MOST_BARS)[::-1]
    figure, (ax,) = panels(1, (4.2, 0.7 + 0.28 * len(shown)))
    ax.barh(
        range(len(shown)),
        shown,
        color=COLOURS[0],
        tick_label=[literal(name) for name in shown.index],
    )
    ax.set(xlabel="Share of the instability that splits removed", xlim=(0, None))
    return figure


def coverage(shares: pd.Series) -> Figure:
    """A step curve of `GrownForest.coverage`."""
    figure, (ax,) = panels(1, (4.2, 2.8))
    ax.step(
        shares.index, 100 * shares, where="post", color=COLOURS[0], marker="o" * (len(shares) == 1)
    )
    ax.set(xlabel="Trees", ylabel="People in a relevant subgroup (%)", ylim=(-2, 102))
    return figure


def partial_dependence(grown: "GrownForest", table: pd.DataFrame) -> Figure:
    """`GrownForest.partial_dependence`: loadings, items' locations and factors' means."""
    layout = grown.root.problem.layout
    rows = [row for row in layout.table if row.group == 0 and row.name in table]
    kinds = {
        "Loading": [row for row in rows if row.op == "=~"],
        "Mean threshold or intercept": [row for row in rows if layout.is_location(row)],
        "Factor mean": [row for row in rows if row.op == "~1" and row.lhs in layout.factors],
    }
    figure, axes = panels(len(kinds), (3.2, 2.9))
    is_number = table.index.dtype.kind in "if"
    x = table.index if is_number else np.arange(len(table))
    handles = {}
    for ax, (title, own) in zip(axes, kinds.items(), strict=True):
        for subject in dict.fromkeys(row.subject for row in own):
            values = table[[row.name for row in own if row.subject == subject]].mean(axis=1)
            shade = GREY if subject in layout.factors else colour(layout.position[subject])
            (handles[subject],) = ax.plot(x, values, color=shade, marker="." if is_number else "o")
        if not is_number:
            ax.set_xticks(x, [literal(label) for label in table.index], rotation=45 * (len(x) > 5))
        ax.set(xlabel=literal(table.index.name), ylabel=title)
    legend(figure, handles)
    return figure
