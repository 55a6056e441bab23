"""Item curves and information along one factor, with any others held at their means."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lvmodels import style
from lvmodels.arrays import Floats
from lvmodels.errors import FitError, ModelError, require_choice
from lvmodels.graphs.structure import standard_form
from lvmodels.likelihood.cells import Cells, information_and_skew
from lvmodels.likelihood.form import Form
from lvmodels.scoring.calibration import Calibration


def information(calibration: Calibration, factor: str, group: int = 0) -> pd.DataFrame:
    """Trait values x items: the Fisher information of each of the factor's items in a group."""
    items, f = calibration.codebook.items, calibration.factors.index(factor)
    trait, slopes, table = _along(calibration, f, group)
    by_item = information_and_skew(table)[0] * slopes**2
    shown = (slopes[:, 0] != 0) & ~np.isin(items.names, calibration.codebook.unasked[group])
    return pd.DataFrame(
        by_item[shown].T, pd.Index(trait, name=factor), np.array(items.names)[shown]
    )


def item_curves(calibration: Calibration, item: str, group: int = 0) -> pd.DataFrame:
    """Trait values x categories: each answer's probability, or a numeric item's expected value.

    The trait is the factor on which the item loads most strongly.
    """
    items, m = calibration.codebook.items, calibration.groups[group]
    j, (mean, cov) = items.names.index(item), calibration.distributions[group]
    strength = np.abs([matrices.loadings[j] for matrices in calibration.groups]).max(axis=0)
    f = int((strength**2 * cov.diagonal()).argmax())
    trait, _, table = _along(calibration, f, group)
    index = pd.Index(trait, name=calibration.factors[f])
    if items.ordinal[j]:
        chances = np.exp(table.logp[items.row_item == j].T)
        return pd.DataFrame(chances, index, calibration.codebook.categories[item])
    expected = m.intercepts[j] + m.loadings[j] @ mean + m.loadings[j, f] * (trait - mean[f])
    return pd.DataFrame({"expected": expected}, index)


def plot_items(calibration: Calibration, items: Sequence[str] | None = None) -> Figure:
    """A panel of curves per item, with a line style per group where the groups' items differ."""
    codebook = calibration.codebook
    chosen = [items] if isinstance(items, str) else list(codebook.names if items is None else items)
    if not chosen:
        raise ModelError("Name at least one item to plot.")
    for item in chosen:
        require_choice("Each item", item, codebook.names)
    figure, axes = style.panels(len(chosen), (3.0, 2.3), most_columns=4)
    by_group = {}
    for item, ax in zip(chosen, axes, strict=True):
        asked = [g for g, unasked in enumerate(codebook.unasked) if item not in unasked]
        for g in asked[:1] if calibration.has_invariant_items else asked:
            curves = item_curves(calibration, item, g)
            for answer, colour in zip(curves, style.ordered_colours(curves.shape[1]), strict=True):
                ax.plot(curves[answer], color=colour, linestyle=style.dashes(g))
                if g == asked[0] and item in codebook.categories:
                    _label_peak(ax, curves[answer], colour)
            by_group[g] = ax.lines[-curves.shape[1]]
        ax.set(title=style.literal(item), xlabel=style.literal(curves.index.name))
        ax.set_ylabel("Expected answer")
        if item in codebook.categories:
            ax.set(ylim=(0, 1.12), ylabel="Probability")
    if not calibration.has_invariant_items:
        handles = {codebook.group_labels[g]: by_group[g] for g in sorted(by_group)}
        style.legend(figure, handles, codebook.group)
    return figure


def plot_information(calibration: Calibration) -> Figure:
    """A panel per factor: the information of its items together, and of each in grey."""
    codebook = calibration.codebook
    # A second-order factor has no items, and a single indicator's information is infinite.
    loaded = np.any([m.loadings[m.residual_var != 0].any(axis=0) for m in calibration.groups], 0)
    factors = [factor for factor, shown in zip(calibration.factors, loaded, strict=True) if shown]
    if not factors:
        raise ModelError("No item has a residual, so the information is infinite.")
    alike = calibration.has_invariant_items and not any(codebook.unasked)
    labels = ["All items"] if alike else codebook.group_labels
    figure, axes = style.panels(len(factors), (4.2, 3.0))
    handles = {}
    for factor, ax in zip(factors, axes, strict=True):
        for g, label in enumerate(labels):
            by_item = information(calibration, factor, g)
            (handles[label],) = ax.plot(by_item.sum(axis=1), color=style.colour(g), linewidth=2)
            if alike:
                handles["Each item"] = ax.plot(by_item, color=style.GREY, linewidth=0.7)[0]
        ax.set(xlabel=style.literal(factor), ylabel="Information", ylim=(0, None))
    style.legend(figure, handles, "" if alike else codebook.group)
    return figure


def _label_peak(ax: style.Axes, curve: pd.Series, colour: object) -> None:
    peak = int(curve.argmax())
    side = {0: "left", len(curve) - 1: "right"}.get(peak, "center")
    place = curve.index[peak], curve.iloc[peak] + 0.02
    ax.text(*place, style.literal(curve.name), color=colour, fontsize=8, ha=side, clip_on=True)


def _along(calibration: Calibration, f: int, group: int) -> tuple[Floats, Floats, Cells]:
    """Values of factor f that cover every group, the items' slopes, and their table there."""
    means, variances = np.array([(d.mean[f], d.cov[f, f]) for d in calibration.distributions]).T
    matrices, mean = calibration.groups[group], calibration.distributions[group].mean
    if (variances <= 0).any() or (matrices.residual_var < 0).any():
        raise FitError("These estimates have a negative variance, so they define no curves.")
    reach = 3.5 * np.sqrt(variances)
    trait = np.linspace((means - reach).min(), (means + reach).max(), 201)
    # A single indicator has no residual, and so no finite information to show.
    exact = matrices.residual_var == 0
    matrices = matrices._replace(residual_var=np.where(exact, np.nan, matrices.residual_var))
    slopes, cuts = standard_form(matrices, mean, np.eye(len(mean))[:, [f]])
    slopes[exact] = np.where(matrices.loadings[exact][:, [f]] == 0, 0.0, np.nan)
    form = Form(slopes, cuts, matrices.extras)
    return trait, slopes, form.table(calibration.codebook.items, (trait - mean[f])[None])
