"""A moderated model's effects along their covariates."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lvmodels import style
from lvmodels.arrays import Floats
from lvmodels.moderation.basis import MISSING, Term
from lvmodels.moderation.calibration import ModeratedCalibration

_MOST_LABELS, _LONGEST_LABEL = 12, 14


def plot_effects(calibration: ModeratedCalibration, effects: pd.DataFrame) -> Figure:
    """A panel for each covariate, subject and parameter among these rows of the effects."""
    shown = effects[["covariate", "subject", "parameter"]].drop_duplicates().to_numpy()
    figure, axes = style.panels(max(len(shown), 1), (3.0, 2.4))
    figure.set_layout_engine("constrained", hspace=0.08)
    if not len(shown):
        axes[0].set_axis_off()
        axes[0].text(0.5, 0.5, "Nothing moves.", ha="center")
    for ax, (name, subject, parameter) in zip(axes, shown, strict=False):
        term = calibration.basis.terms[calibration.basis.names.index(name)]
        is_curve = term.covariate.kind != "nominal" and len(term.knots) > 2
        labels, numbers = _curve_points(term) if is_curve else _levels(term)
        mean, draws = calibration.along(term, numbers, subject, parameter)
        band = np.quantile(draws, [0.025, 0.975], axis=0)
        colour = style.colour(0 if subject in calibration.single.factors else 1)
        ax.axhline(0, color=style.GREY, linewidth=0.8)
        if is_curve:
            ax.fill_between(labels, *band, color=colour, alpha=0.2, linewidth=0)
            ax.plot(labels, mean, color=colour)
            _label_curve(ax, term)
        else:
            _draw_levels(ax, labels, mean, band, colour)
        ax.set_title(style.literal(f"{subject}: {parameter.replace('_', ' ')}"), fontsize=10)
        ax.set_xlabel(style.literal(name))
    return figure


def _curve_points(term: Term) -> tuple[Any, Floats]:
    """The knots, but for the outermost of many, which may be wild."""
    knots = term.knots[1:-1] if len(term.knots) > _MOST_LABELS else term.knots
    return pd.to_datetime(knots, unit="s") if term.covariate.kind == "date" else knots, knots


def _levels(term: Term) -> tuple[list[Any], Floats]:
    covariate, numbers = term.covariate, np.concatenate([term.knots, term.levels])

    def label(number: float) -> Any:
        if np.isnan(number):
            return MISSING
        if covariate.kind == "date":
            return pd.Timestamp(number, unit="s").date()
        return f"{number:g}" if covariate.kind == "numeric" else covariate.labels[int(number)]

    return [label(number) for number in numbers], numbers


def _label_curve(ax: Axes, term: Term) -> None:
    if term.covariate.kind == "date":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    elif term.covariate.kind == "ordinal":
        places = np.unique(term.knots.astype(int))[:: 1 + len(term.knots) // _MOST_LABELS]
        _set_labels(ax, places, [term.covariate.labels[place] for place in places])
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=bool(np.ptp(term.knots) > 1)))


def _draw_levels(ax: Axes, labels: list[Any], mean: Floats, band: Floats, colour: str) -> None:
    """Many levels are sorted, and those at either end are named."""
    n = len(labels)
    is_long = n > _MOST_LABELS + 4
    order = mean.argsort() if is_long else np.arange(n)
    ax.vlines(range(n), *band[:, order], color=colour, alpha=0.35 if is_long else 1, linewidth=1)
    ax.plot(mean[order], "o", color=colour, markersize=1.5 if is_long else 4)
    if not is_long:
        _set_labels(ax, order, labels)
        ax.set_xlim(-0.6, n - 0.4)
        return
    ax.set_xticks([])
    for word, ends, x, ha, va in (
        ("highest", order[:-4:-1], 0.02, "left", "top"),
        ("lowest", order[:3], 0.98, "right", "bottom"),
    ):
        names = ", ".join(_short(labels[place]) for place in ends)
        ax.text(x, 1 - x, f"{word}: {names}", transform=ax.transAxes, fontsize=7, ha=ha, va=va)


def _set_labels(ax: Axes, places: Any, labels: list[Any]) -> None:
    texts = [_short(label) for label in labels]
    is_crowded = len(texts) * max(map(len, texts)) > 36
    ax.set_xticks(places, texts, rotation=60 * is_crowded, ha="right" if is_crowded else "center")


def _short(label: Any) -> str:
    text = str(label)
    return style.literal(text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…")
