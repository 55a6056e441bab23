"""Pictures of a forest."""

import textwrap
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from forest.explaining.tables import split_drivers
from forest.scoring.ensemble import Ensemble
from forest.trees.records import REASONS
from forest.trees.rules import Rule
from lvmodels import ModelError
from lvmodels.partition import (
    style,
)

_MOST_BARS = 20
_PANELS = {"loading": "Loading", "location": "Mean threshold or intercept", "mean": "Factor mean"}


class _Box(NamedTuple):
    depth: int
    row: float
    text: str
    shade: str


def tree(ensemble: Ensemble, number: int) -> Figure:
    """See `GrownForest.plot_tree`."""
    if number not in range(ensemble.settings.n_trees):
        raise ModelError(
            f"The trees are numbered 0 to {ensemble.settings.n_trees - 1}, not {number}."
        )
    boxes, edges = _arrange(ensemble, number)
    n_columns, n_rows = 1 + max(box.depth for box in boxes), 1 + max(box.row for box in boxes)
    figure = style.Plot((2.3 * n_columns, 0.85 * n_rows + 0.2))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, n_columns - 0.5), ylim=(n_rows - 0.4, -0.6))
    ax.axis("off")
    for parent, child in edges:
        bend = parent.depth + 0.5
        rows = [parent.row, parent.row, child.row, child.row]
        ax.plot([parent.depth, bend, bend, child.depth], rows, color=style.GREY, lw=0.9)
    for depth, row, text, shade in boxes:
        frame = {"boxstyle": "round,pad=0.4", "facecolor": shade, "edgecolor": style.GREY}
        ax.text(depth, row, style.literal(text), ha="center", va="center", fontsize=8, bbox=frame)
    return figure


def _arrange(ensemble: Ensemble, number: int) -> tuple[list[_Box], list[tuple[_Box, _Box]]]:
    """A tree's boxes and edges. Each leaf has a row, and a split sits between its children."""
    splits = {split.node: split for split in ensemble.trees.splits if number in split.trees}
    every = zip(ensemble.trees.splits, split_drivers(ensemble), strict=True)
    named = {split.node: drivers for split, drivers in every if number in split.trees}
    fits = {leaf.node: leaf.fit for leaf in ensemble.trees.leaves}
    boxes: list[_Box] = []
    edges: list[tuple[_Box, _Box]] = []
    leaf_rows = count()

    def place(node: int, depth: int, rule: Rule) -> _Box:
        title = textwrap.fill(ensemble.space.describe(rule), 26, max_lines=2)
        text = f"{title}\nn = {ensemble.trees.nodes[node].n:,}"
        if split := splits.get(node):
            left = place(split.children[0], depth + 1, (split.cut.left,))
            right = place(split.children[1], depth + 1, (split.cut.right,))
            if drivers := ", ".join(named[node]):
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
    figure, (ax,) = style.panels(1, (4.2, 0.7 + 0.28 * len(shown)))
    labels = [style.literal(name) for name in shown.index]
    ax.barh(range(len(shown)), shown, color=style.COLOURS[0], tick_label=labels)
    ax.set(xlabel="Share of the instability that splits removed", xlim=(0, None))
    return figure


def coverage(shares: pd.Series) -> Figure:
    """A step curve of `GrownForest.coverage`."""
    figure, (ax,) = style.panels(1, (4.2, 2.8))
    marker = "o" if len(shares) == 1 else ""
    ax.step(shares.index, 100 * shares, where="post", color=style.COLOURS[0], marker=marker)
    ax.set(xlabel="Trees", ylabel="People in a relevant subgroup (%)", ylim=(-2, 102))
    return figure


def partial_dependence(ensemble: Ensemble, table: pd.DataFrame) -> Figure:
    """`GrownForest.partial_dependence`: loadings, items' locations and factors' means."""
    measurement = ensemble.measurement
    shades = {item: style.colour(j) for j, item in enumerate(measurement.items)}
    figure, axes = style.panels(len(_PANELS), (3.2, 2.9))
    is_number = table.index.dtype.kind in "if"
    x = table.index if is_number else np.arange(len(table))
    handles = {}
    for ax, (kind, title) in zip(axes, _PANELS.items(), strict=True):
        of_kind = measurement.parameters[measurement.parameters["kind"] == kind]
        for subject, parameters in of_kind.groupby("subject", sort=False):
            values, shade = table[parameters.index].mean(axis=1), shades.get(subject, style.GREY)
            (handles[subject],) = ax.plot(x, values, color=shade, marker="." if is_number else "o")
        if not is_number:
            ax.set_xticks(
                x, [style.literal(label) for label in table.index], rotation=45 * (len(x) > 5)
            )
        ax.set(xlabel=style.literal(table.index.name), ylabel=title)
    style.legend(figure, handles)
    return figure
