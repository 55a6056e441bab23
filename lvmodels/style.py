"""The look that every plot shares. Figures are made without pyplot and its global state."""

from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#6b7280"
_DASHES = ("-", "--", ":", "-.")


class Plot(Figure):
    """A figure that a notebook displays even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def panels(
    count: int, size: tuple[float, float] = (3.6, 2.8), most_columns: int = 3, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes, each `size` inches; `shared` takes `sharex` and `sharey`."""
    n_rows = -(-count // most_columns)
    n_columns = -(-count // n_rows)
    figure = Plot((size[0] * n_columns + 1, size[1] * n_rows + 0.4), layout="constrained")
    axes = list(figure.subplots(n_rows, n_columns, squeeze=False, **shared).flat)
    for spare in axes[count:]:
        spare.remove()
    for ax in axes[:count]:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(GREY)
        ax.tick_params(color=GREY, labelsize=9)
        ax.grid(color="#e5e7eb", linewidth=0.6)
        ax.set_axisbelow(True)
    return figure, axes[:count]


def literal(label: object) -> str:
    """A user's label, safe from being read as mathtext."""
    return str(label).replace("$", r"\$")


def colour(index: int) -> str:
    """The colour of the group, or other unordered thing, at this place."""
    return COLOURS[index % len(COLOURS)]


def dashes(index: int) -> Any:
    """The line style at this place."""
    return _DASHES[index % len(_DASHES)]


def ordered_colours(count: int) -> Any:
    """Colours from dark to light, for ordered categories."""
    return colormaps["viridis"](np.linspace(0, 0.85, count))


def legend(figure: Figure, handles: dict[Any, Any], title: object = "") -> None:
    """One legend for the whole figure, from artists by their label."""
    labels = [literal(label) for label in handles]
    # The figure has an inch for its legend; long labels would squeeze the axes out.
    inches = (0.6 + 0.08 * max(map(len, labels), default=0)) * (1 + len(labels) // 16)
    figure.set_figwidth(figure.get_figwidth() + max(inches - 1.4, 0))
    figure.legend(
        list(handles.values()), labels, title=literal(title), loc="outside right upper",
        frameon=False, ncols=1 + len(labels) // 16,
    )  # fmt: skip
