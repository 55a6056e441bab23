"""Pictures of a forest."""

import textwrap
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from forest.records import REASONS
from forest.rules import Rule
from lvmodels.errors import ModelError
from lvmodels.reporting.style import COLOURS, GREY, Plot, colour, legend, literal, panels

if TYPE_CHECKING:
    from forest.grown import GrownForest

_MOST_BARS = 20


class _Box(NamedTuple):
    depth: int
    row: float
    text: str
    shade: str


def tree(grown: GrownForest, number: int) -> Figure:
    """See `GrownForest.plot_tree`."""
    if number not in range(grown.settings.n_trees):
        raise ModelError(f"The trees are numbered 0 to {grown.settings.n_trees - 1}, not {number}.")
    boxes, edges = _arrange(grown, number)
    n_columns, n_rows = 1 + max(box.depth for box in boxes), 1 + max(box.row for box in boxes)
    figure = Plot((2.3 * n_columns, 0.85 * n_rows + 0.2))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, n_columns - 0.5), ylim=(n_rows - 0.4, -0.6))
    ax.axis("off")
    for parent, child in edges:
        bend = parent.depth + 0.5
        rows = [parent.row, parent.row, child.row, child.row]
        ax.plot([parent.depth, bend, bend, child.depth], rows, color=GREY, lw=0.9)
    for depth, row, text, shade in boxes:
        frame = {"boxstyle": "round,pad=0.4", "facecolor": shade, "edgecolor": GREY}
        ax.text(depth, row, literal(text), ha="center", va="center", fontsize=8, bbox=frame)
    return figure


def _arrange(grown: GrownForest, number: int) -> tuple[list[_Box], list[tuple[_Box, _Box]]]:
    """A tree's boxes and edges. Each leaf has a row, and a split sits between its children."""
    splits = {split.node: split for split in grown.trees.splits if number in split.trees}
    fits = {leaf.node: leaf.fit for leaf in grown.trees.leaves}
    boxes: list[_Box] = []
    edges: list[tuple[_Box, _Box]] = []
    leaf_rows = count()

    def place(node: int, depth: int, rule: Rule) -> _Box:
        title = textwrap.fill(grown.space.describe(rule), 26, max_lines=2)
        text = f"{title}\nn = {grown.trees.nodes[node].n:,}"
        if split := splits.get(node):
            left = place(split.children[0], depth + 1, (split.cut.left,))
            right = place(split.children[1], depth + 1, (split.cut.right,))
            if drivers := ", ".join(split.cut.drivers):
                text += "\n" + textwrap.fill(f"differs in {drivers}", 30, max_lines=2)
            box = _Box(depth, (left.row + right.row) / 2, text, "white")
            edges.extend([(box, left), (box, right)])
        else:
            fit = fits[node]
            text += f", RMSEA {fit.test.rmsea:.3f}" if fit.test else ""
            text += "\n" + textwrap.fill(REASONS.get(fit.verdict, "relevant"), 30)
            shade = "#cdeee3" if fit.verdict == "relevant" else "#eceef1"
            box = _Box(depth, next(leaf_rows), text, shade)
        boxes.append(box)
        return box

    place(0, 0, ())
    return boxes, edges


def importance(table: pd.DataFrame) -> Figure:
    """Bars of `GrownForest.importance`."""
    shown = table["importance"].head(_MOST_BARS)[::-1]
    figure, (ax,) = panels(1, (4.2, 0.7 + 0.28 * len(shown)))
    labels = [literal(name) for name in shown.index]
    ax.barh(range(len(shown)), shown, color=COLOURS[0], tick_label=labels)
    ax.set(xlabel="Share of the instability that splits removed", xlim=(0, None))
    return figure


def coverage(shares: pd.Series) -> Figure:
    """A step curve of `GrownForest.coverage`."""
    figure, (ax,) = panels(1, (4.2, 2.8))
    marker = "o" if len(shares) == 1 else ""
    ax.step(shares.index, 100 * shares, where="post", color=COLOURS[0], marker=marker)
    ax.set(xlabel="Trees", ylabel="People in a relevant subgroup (%)", ylim=(-2, 102))
    return figure


def partial_dependence(grown: GrownForest, table: pd.DataFrame) -> Figure:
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
