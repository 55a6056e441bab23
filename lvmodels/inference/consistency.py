"""Do equal answers get equal scores? Every response pattern, scored as if from every group."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from lvmodels.arrays import Floats, Ints
from lvmodels.data.columns import plain
from lvmodels.errors import DataError, ModelError, require_choice
from lvmodels.scoring.calibration import Calibration
from lvmodels.scoring.priors import Prior

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PRIORS = ("group", "fixed", "pooled")
_MOST_PLOTTED = 2000


@dataclass(frozen=True, repr=False, eq=False)
class Consistency:
    """The scores that the same answers would get in each group.

    Attributes
    ----------
    scores
        Pattern x group x prior x factor, commonest pattern first, with each pattern's count as
        the coordinate `n`. NaN where a group has no parameters for an item that was answered.
    answers
        Each pattern's answers.
    """

    scores: xr.DataArray
    answers: pd.DataFrame

    @cached_property
    def spread(self) -> xr.DataArray:
        """Pattern x prior x factor: the highest group's score less the lowest's."""
        highest, lowest = (self.scores.reduce(f.reduce, "group") for f in (np.fmax, np.fmin))
        return (highest - lowest).where(highest != lowest, 0.0).rename("spread")

    def summary(self) -> pd.DataFrame:
        """By factor and prior: the mean spread over people, the largest, and its pattern."""
        spread = self.spread.round(4)  # modes are found no more precisely
        columns = {
            "mean_spread": spread.weighted(spread["n"]).mean("pattern"),
            "max_spread": spread.max("pattern"),
            "pattern": spread.fillna(0).idxmax("pattern").where(spread.max("pattern") > 0, ""),
        }
        return pd.DataFrame({name: part.T.to_series() for name, part in columns.items()})

    def plot(self, factor: str | None = None) -> Figure:
        """A panel per prior: how far each group's score is from the groups' average."""
        from lvmodels import style

        factors = self.scores["factor"].to_numpy().tolist()
        factor = factors[0] if factor is None else factor
        require_choice("factor", factor, factors)
        scores = self.scores.sel(factor=factor)[:_MOST_PLOTTED]
        scores = scores.where(np.isfinite(scores))
        average = scores.mean("group")
        figure, axes = style.panels(scores.sizes["prior"], sharex=True, sharey=True)
        area = 6 + 70 * np.sqrt(scores["n"] / max(int(scores["n"].max()), 100))
        handles = {}
        for prior, ax in zip(scores["prior"].to_numpy(), axes, strict=True):
            x = average.sel(prior=prior)
            for g, label in enumerate(scores["group"].to_numpy()):
                y = scores.sel(prior=prior)[:, g] - x
                handles[label] = ax.scatter(x, y, area, style.colour(g), alpha=0.6, linewidths=0)
            ax.set(title=f"Prior: {prior}", xlabel=style.literal(f"Average score on {factor}"))
        axes[0].set_ylabel("Group's score less the average")
        reach = max(0.05, *np.abs(axes[0].get_ylim()))
        axes[0].set_ylim(-reach, reach)
        style.legend(figure, handles, self.scores.attrs["group"])
        return figure

    def __repr__(self) -> str:
        sizes = self.scores.sizes
        title = f"Scores of {sizes['pattern']:,} response patterns in {sizes['group']} groups"
        return f"{title}\n{self.summary().to_string(float_format='{:.3f}'.format)}"


def consistency(
    calibration: Calibration,
    data: pd.DataFrame,
    priors: Sequence[Prior] = PRIORS,
    method: str = "eap",
) -> Consistency:
    """Score each of the data's response patterns in each group under each prior."""
    codebook = calibration.codebook
    priors = [priors] if isinstance(priors, str) else priors
    if codebook.n_groups < 2 or not priors:
        raise ModelError("The consistency analysis needs a prior and a model with several groups.")
    values, counts = _patterns(codebook.values(data))
    by_prior = np.stack([_as_each_group(calibration, values, method, p) for p in priors], axis=2)
    answers = codebook.decode(values)
    names = pd.Index(_pattern_names(answers), name="pattern", dtype=object)
    coords = {
        "pattern": names,
        "group": np.array(codebook.group_labels, dtype=object),
        "prior": [str(prior) for prior in priors],
        "factor": list(calibration.factors),
    }
    scores = xr.DataArray(by_prior, coords, list(coords), "score", {"group": codebook.group})
    return Consistency(scores.assign_coords(n=("pattern", counts)), answers.set_axis(names))


def _as_each_group(calibration: Calibration, values: Floats, method: str, prior: Prior) -> Floats:
    """Patterns x groups x factors."""
    shared, answered = calibration.shared_prior(prior), ~np.isnan(values)
    scores = np.empty((len(values), len(calibration.groups), len(calibration.factors)))
    for g, matrices in enumerate(calibration.groups):
        if g and shared is not None and calibration.has_invariant_items:
            scores[:, g] = scores[:, 0]
        else:
            group = np.full(len(values), g)
            scores[:, g] = calibration.score_values(values, group, method, shared)[0]
            scores[answered[:, ~matrices.loadings.any(axis=1)].any(axis=1), g] = np.nan
    return scores


def _patterns(values: Floats) -> tuple[Floats, Ints]:
    """The distinct rows that have an answer and their counts, commonest and then lowest first."""
    rows = pd.DataFrame(values).dropna(how="all")
    if rows.empty:
        raise DataError("No row of the data has an answer.")
    ranks = rows.groupby(list(rows), dropna=False).ngroup()
    _, first, counts = np.unique(ranks, return_index=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return rows.to_numpy().take(first[order], axis=0), counts[order]


def _pattern_names(answers: pd.DataFrame) -> list[str]:
    """Such as "1101.010", with a dot for no answer; with commas if any answer is longer."""
    by_item, gap = [], ""
    for _, column in answers.items():
        codes, distinct = pd.factorize(column)
        words = [*(str(plain(answer)) for answer in distinct), "."]
        by_item.append(np.array(words, dtype=object)[codes])
        if any(len(word) != 1 for word in words):
            gap = ", "
    return [gap.join(row) for row in zip(*by_item, strict=True)]
