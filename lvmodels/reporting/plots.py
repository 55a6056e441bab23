"""The reports' own plot. It shows counts, so a report holds no one's score."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lvmodels import style


def score_histograms(scores: pd.DataFrame, by: pd.Series | None = None) -> Figure:
    """A panel per column of `scores`, with an outline for each value of `by`."""
    figure, axes = style.panels(scores.shape[1], (4.2, 2.6))
    parts = [("", scores)] if by is None else list(scores.groupby(by, observed=True))
    handles = {}
    for factor, ax in zip(scores, axes, strict=True):
        edges = np.histogram_bin_edges(scores[factor][np.isfinite(scores[factor])], 25)
        for place, (label, part) in enumerate(parts):
            counts = np.histogram(part[factor][np.isfinite(part[factor])], edges)[0]
            ax.stairs(counts, edges, color=style.colour(place), fill=True, alpha=0.15)
            handles[label] = ax.stairs(counts, edges, color=style.colour(place), linewidth=1.4)
        ax.set(xlabel=style.literal(factor), ylabel="People")
    if by is not None:
        style.legend(figure, handles, by.name)
    return figure
