"""Posterior predictive checks: the answers given, against answers that the model would give."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.bayes.draws import AtDraw
from lvmodels.bayes.traits import prior_factors
from lvmodels.data.codebook import Codebook
from lvmodels.data.items import Items, parameter_pool
from lvmodels.errors import DataError
from lvmodels.generating.answers import answers_given
from lvmodels.likelihood.cells import Cells
from lvmodels.scoring.people import EVERYONE, answering_rows, group_names
from lvmodels.spec.matrices import Matrices

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REPLICATES_PER_DRAW = 5
_MOST_BINS = 40


@dataclass(frozen=True, repr=False, eq=False)
class PredictiveChecks:
    """Three tables by group, with observed, expected, lower, upper (90%) and pvalue (two-sided).

    Attributes
    ----------
    categories
        The share of an ordinal item's answers in each category.
    sums
        The share of people at each sum of their answers, with categories counted from 0 and
        reverse-keyed items turned round. Long or numeric scales are binned.
    pairs
        The correlation of each pair of items. An excess points to local dependence.
    """

    categories: pd.DataFrame
    sums: pd.DataFrame
    pairs: pd.DataFrame

    @classmethod
    def of(
        cls, calibrations: Sequence[AtDraw], data: pd.DataFrame, rng: np.random.Generator
    ) -> PredictiveChecks:
        """Replicate the survey at each draw, with new people and the same unanswered cells."""
        codebook = calibrations[0].codebook
        values = codebook.values(data)
        labels = codebook.group_labels or [EVERYONE]
        tables = {
            labels[g]: _check_group(calibrations, g, rows, values[rows], rng)
            for g, rows in answering_rows(values, codebook.groups(data, values))
        }
        if not tables:
            raise DataError("No row of the data has an answer.")
        by_check = zip(*tables.values(), strict=True)
        return cls(*(pd.concat(parts, keys=list(tables), names=["group"]) for parts in by_check))

    def summary(self) -> pd.DataFrame:
        """For each check: how many statistics, and the share outside their 90% interval."""
        tables = {"categories": self.categories, "sums": self.sums, "pairs": self.pairs}
        shares = {
            name: (len(t), (~t["observed"].between(t["lower"], t["upper"])).mean())
            for name, t in tables.items()
            if len(t)
        }
        return pd.DataFrame.from_dict(shares, "index", columns=["statistics", "share_outside"])

    def plot(self, group: object = None) -> Figure:
        """One group's observed statistics over their predictive intervals; by default the first."""
        from lvmodels.bayes.plots import predictive_checks

        return predictive_checks(self.categories, self.sums, self.pairs, group)

    def __repr__(self) -> str:
        return self.summary().to_string(float_format="{:.2f}".format)


@dataclass(frozen=True, repr=False, eq=False)
class PersonFit:
    """`people`, on the data's index, has member_of (the group), answered, surprise and pvalue.

    `surprise` is how much less likely the answers are, in log units, than replicates at the
    person's own trait, and `pvalue` the share of replicates that are even less likely. The
    p-values are conservative, as the trait was estimated from the same answers.
    """

    people: pd.DataFrame

    @classmethod
    def of(
        cls, calibrations: Sequence[AtDraw], data: pd.DataFrame, rng: np.random.Generator
    ) -> PersonFit:
        """Compare log-likelihoods given the trait, as Glas and Meijer (2003) do."""
        codebook = calibrations[0].codebook
        items, values = codebook.items, codebook.values(data)
        surprises = np.full((2, len(values)), np.nan)
        for g, rows in answering_rows(values, codebook.groups(data, values)):
            totals, given = np.zeros((2, len(rows))), values[rows]
            for calibration in calibrations:
                m, effects = calibration.groups[g], calibration.effects.of_people(rows)
                factors = calibration.draw_factors(g, rows, values, rng)
                explained = effects.on_items(factors @ m.loadings.T)
                observed = _logp_given(items, m, explained, given)
                for _ in range(_REPLICATES_PER_DRAW):
                    answers = _replicate(items, m, explained, given, rng)
                    excess = _logp_given(items, m, explained, answers) - observed
                    totals += [excess, np.heaviside(-excess, 0.5)]
            surprises[:, rows] = totals / (len(calibrations) * _REPLICATES_PER_DRAW)
        columns = {
            "member_of": group_names(calibrations[0], data),
            "answered": (~np.isnan(values)).sum(axis=1),
            "surprise": surprises[0],
            "pvalue": surprises[1],
        }
        return cls(pd.DataFrame(columns, data.index))

    def summary(self) -> pd.DataFrame:
        """By group: the people, and the shares with p below .05 and .01."""
        p = self.people.dropna(subset="pvalue").groupby("member_of", observed=True)["pvalue"]
        shares = p.agg(
            n="size", below_05=lambda p: (p < 0.05).mean(), below_01=lambda p: (p < 0.01).mean()
        )
        return shares.rename_axis("group")

    def plot(self) -> Figure:
        """A histogram of the p-values; misfit shows as a rise at the left end."""
        from lvmodels.bayes.plots import person_fit

        return person_fit(self.people)

    def __repr__(self) -> str:
        return self.summary().to_string(float_format="{:.3f}".format)


class _Statistics:
    """The three sets of statistics, laid out for one group's observed answers."""

    def __init__(self, codebook: Codebook, values: Floats, reversed_items: Mask) -> None:
        self.items = items = codebook.items
        self.sign = np.where(reversed_items, -1.0, 1.0)
        self.top = reversed_items * np.maximum(np.array(items.n_categories) - 1, 0)
        if items.all_ordinal:
            most = (~np.isnan(values) @ (np.array(items.n_categories) - 1)).max()
            width = math.ceil((most + 1) / _MOST_BINS)
            edges = np.arange(-0.5, most + width, width)
        else:
            edges = np.histogram_bin_edges(self._sums(values), _MOST_BINS // 2)
        self.inner_edges = edges[1:-1]
        self.tallied = np.flatnonzero(items.ordinal & ~np.isnan(values).all(axis=0))
        names = [items.names[j] for j in self.tallied]
        categories = [(name, c) for name in names for c in codebook.categories[name]]
        self.indexes = (
            pd.MultiIndex.from_tuples(categories, names=["item", "category"]),
            pd.Index((edges[1:] + edges[:-1]) / 2, name="sum"),
            pd.MultiIndex.from_tuples(combinations(items.names, 2), names=["item", "other"]),
        )

    def of(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        shares = [np.empty(0)]
        for j in self.tallied:
            given = values[~np.isnan(values[:, j]), j].astype(int)
            shares.append(np.bincount(given, minlength=self.items.n_categories[j]) / len(given))
        bins = np.searchsorted(self.inner_edges, self._sums(values))
        sums = np.bincount(bins, minlength=len(self.inner_edges) + 1) / len(values)
        pairs = pd.DataFrame(values).corr().to_numpy()[np.triu_indices(values.shape[1], 1)]
        return np.concatenate(shares), sums, pairs

    def _sums(self, values: Floats) -> Floats:
        return np.nansum(self.top + self.sign * values, axis=1)


def _check_group(
    calibrations: Sequence[AtDraw], g: int, rows: Ints, values: Floats, rng: np.random.Generator
) -> list[pd.DataFrame]:
    """One group's tables of categories, sums and pairs."""
    codebook = calibrations[0].codebook
    loadings = np.mean([c.groups[g].loadings.sum(axis=1) for c in calibrations], axis=0)
    statistics = _Statistics(codebook, values, reversed_items=loadings < 0)
    replicated = []
    for calibration in calibrations:
        m, effects = calibration.groups[g], calibration.effects.of_people(rows)
        explained = effects.on_items(prior_factors(m, effects, len(values), rng) @ m.loadings.T)
        answers = _replicate(codebook.items, m, explained, values, rng)
        replicated.append(statistics.of(answers))
    by_check = map(np.array, zip(*replicated, strict=True))
    return list(map(_compare, statistics.of(values), by_check, statistics.indexes, strict=True))


def _replicate(
    items: Items, m: Matrices, explained: Floats, values: Floats, rng: np.random.Generator
) -> Floats:
    """New answers to the items that each person answered."""
    return np.where(np.isnan(values), np.nan, answers_given(items, m, explained, rng))


def _compare(observed: Floats, replicated: Floats, index: pd.Index) -> pd.DataFrame:
    draws = pd.DataFrame(replicated)  # a correlation can be undefined, and pandas skips NaN
    smaller_tail = np.minimum(draws.le(observed).sum(), draws.ge(observed).sum())
    columns = {
        "observed": observed,
        "expected": draws.mean(),
        "lower": draws.quantile(0.05),
        "upper": draws.quantile(0.95),
        "pvalue": (2 * (smaller_tail + 1) / (draws.count() + 1)).clip(upper=1),
    }
    return pd.DataFrame(columns).set_axis(index).dropna(subset="observed")


def _logp_given(items: Items, m: Matrices, explained: Floats, values: Floats) -> Floats:
    """The sum of each answer's log-probability given the factors, up to a constant."""
    informative = m.residual_var > 0
    unit = np.sqrt(np.where(informative, m.residual_var, 1.0))
    predictor, cuts = explained / unit, (m.thresholds - m.intercepts[:, None]) / unit[:, None]
    # A numeric item's two cuts are at 0 and 1, so their distance is its unit.
    logp = -0.5 * (predictor - cuts[:, 0] - values * (cuts[:, :2] @ [-1, 1][: cuts.shape[1]])) ** 2
    if items.any_ordinal:
        cells = Cells.of_answers(items, values, predictor, parameter_pool(cuts, m.extras))
        logp = np.where(items.ordinal, cells.logp, logp)
    return logp.sum(axis=1, where=~np.isnan(values) & informative)
