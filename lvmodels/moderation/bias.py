"""What the coefficients' draws say: which items are biased, and which gaps between groups remain.

Draws under a prior that allows for sparsity average over the choices of what moves, so intervals
and flags allow for that selection.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr

from lvmodels.arrays import Floats, Mask
from lvmodels.data.codebook import Codebook
from lvmodels.data.responses import Responses
from lvmodels.linalg import inverse
from lvmodels.moderation.basis import Basis
from lvmodels.moderation.contrasts import Contrasts
from lvmodels.moderation.directions import Directions
from lvmodels.moderation.offsets import Offsets
from lvmodels.moderation.population import Evaluation

_TAILS = np.array([0.025, 0.975])
_LEAST_SHIFT = 0.02  # in the item's SDs; smaller bias is never flagged, however sure
_LEAST_TILT = 1 / 16  # in the slope's unit, which makes it a twentieth of the slope
_AMBIGUOUS = 0.2  # trait SDs between explanations, if also well beyond sampling error


@dataclass(frozen=True, repr=False)
class Bias:
    """Which items are biased along which covariate, and what that does to gaps between groups.

    Attributes
    ----------
    items
        A row per item and contrast. `effect` is how much higher `level` answers than `reference`
        at equal trait and other covariates, in the item's points, with a 95% interval. If the item
        is `flagged`, `kind` says whether for that "shift", its "slope", or a "bend" along a number.
    gaps
        A row per factor and contrast: the difference of latent means in trait SDs, `naive` under
        one model for everyone, and `adjusted` for bias, with a 95% interval. No other covariate is
        held fixed. It is `ambiguous` where it depends on which items are taken to be sound.
    interactions
        Only a forest has any: the subgroups in which an item is biased beyond what each covariate
        does alone, with the `share` of people in them. `items` includes their average effects.
    """

    items: pd.DataFrame
    gaps: pd.DataFrame
    interactions: pd.DataFrame

    @property
    def ambiguous(self) -> list[str]:
        """The covariates along which two explanations of some gap fit about equally."""
        return self.gaps.loc[self.gaps["ambiguous"], "covariate"].unique().tolist()

    def __repr__(self) -> str:
        flagged = self.items[self.items["flagged"]]
        pairs = len(flagged[["item", "covariate"]].drop_duplicates())
        doubt = f"; ambiguous along {', '.join(self.ambiguous)}" if self.ambiguous else ""
        return f"<Bias: {pairs} item-covariate pairs flagged, {len(self.gaps)} gaps{doubt}>"


class Sensitivity(NamedTuple):
    """How what is reported moves with the directions, averaged over the sample."""

    points: Floats  # directions x items: the expected answer, at equal trait
    item_sds: Floats
    mimicry: Floats  # directions x factors: the rise in trait, in its SDs, that looks the same

    @classmethod
    def of(
        cls, codebook: Codebook, sample: Responses, people: Evaluation, directions: Directions
    ) -> Sensitivity:
        """A mean's derivative is its covariance with the log-likelihood's."""
        items, weights = codebook.items, sample.weights[:, None] * sample.observed
        answers = np.nan_to_num(_in_points(codebook, sample.values))
        totals = weights.sum(axis=0)
        centred = answers - np.vecdot(weights.T, answers.T) / totals
        by_offset = Offsets.of((weights * centred / totals).T @ people.by_offset, items)
        is_own, n_factors = np.eye(len(items.names)), by_offset.mean.shape[1]
        of_items = ((part.T * is_own).T for part in by_offset[2:])
        points = Offsets(0 * by_offset.mean, 0 * by_offset.log_sd, *of_items).flat()
        by_mean = people.by_offset[:, :n_factors] * sample.weights[:, None]
        information = by_mean.T @ people.by_offset @ directions.matrix.T
        mimicry = (inverse(information[:, :n_factors].copy()) @ information).T
        mimicry[:n_factors] = 0.0
        sds = np.sqrt(np.vecdot(weights.T, centred.T**2) / totals)
        return cls(directions.matrix @ points.T, sds, mimicry)


class LatentMeans(NamedTuple):
    """What any set of people's latent mean is made of, in the whole sample's SDs.

    It is the mean of their `priors`, plus one Newton step under a flat prior: the total of their
    `steps` over that of their `shares` of information. All are people x first-order factors.
    """

    priors: Floats
    steps: Floats
    shares: Floats

    @classmethod
    def of(cls, people: Evaluation, weights: Floats, sds: Floats, unit: Floats) -> LatentMeans:
        """`sds` is what each person's offsets of the mean count in."""
        k = sds.shape[1]
        by_mean = people.by_offset[:, :k] / sds * unit[:k]
        variances = people.prior_variances[:, :k]
        shares = ((1 - people.variances[:, :k] / variances) / variances).clip(1e-3 / variances)
        shares /= np.average(shares, 0, weights)
        information = by_mean.T * weights @ by_mean / weights.sum()
        return cls(people.prior_means[:, :k] / unit[:k], by_mean @ inverse(information), shares)

    def gaps(self, f: int, contrasts: Contrasts) -> Floats:
        """One factor's differences."""
        steps = contrasts.differences(self.shares[:, f]) @ self.steps[:, f]
        return contrasts.differences() @ self.priors[:, f] + steps

    def variances(self, f: int, contrasts: Contrasts, sample: Responses) -> Floats:
        """Their sampling variances if the items were known, under any weights and clusters."""
        priors, steps, shares = (part[:, f] for part in self)
        sets, weights = sparse.coo_array(contrasts.sets), sample.weights
        totals, informed = contrasts.sets.sum(axis=1), contrasts.sets @ shares
        centre, step = contrasts.sets @ priors / totals, contrasts.sets @ steps / informed
        s, i = sets.row, sets.col
        influence = (priors[i] - centre[s]) / totals[s]
        influence += (steps[i] - shares[i] * step[s]) / informed[s]
        cluster = np.arange(len(sample)) if sample.cluster is None else sample.cluster
        shape = len(totals), cluster.max() + 1
        by_cluster = sparse.csr_array((influence * sets.data, (s, cluster[i])), shape)
        first, second = contrasts.pairs.T
        observed = ((by_cluster[first] - by_cluster[second]) ** 2).sum(axis=1)
        # A few people, or a few clusters, can agree by chance, so the model's variance is a floor.
        spread = np.average(steps**2, weights=weights)
        by_model = spread * (contrasts.sets**2 @ shares) / informed**2
        n_clusters = np.diff(by_cluster.indptr)[contrasts.pairs].min(axis=1)
        observed *= (
            n_clusters / np.maximum(n_clusters - 2.5, 0.5) if sample.cluster is not None else 1
        )
        return np.maximum(observed, by_model[first] + by_model[second])


def item_table(
    names: list[str], contrasts: Contrasts, draws: Floats, sensitivity: Sensitivity,
    directions: Directions,
) -> pd.DataFrame:  # fmt: skip
    """See `Bias.items`. `draws` is draws x contrasts x directions."""
    points = draws @ sensitivity.points.astype(draws.dtype)
    lower, upper = np.quantile(points, _TAILS, axis=0)
    least = _LEAST_SHIFT * sensitivity.item_sds
    shifted, tilted = (lower > least) | (upper < -least), np.zeros(lower.shape, bool)
    for j, name in enumerate(names):
        if (slope := directions.place(name, "slope")) is not None:
            tilted[:, j] = _is_beyond(draws[:, :, slope], _LEAST_TILT * directions.units[slope])
    is_bend = contrasts.is_bend
    bent = np.roll((shifted | tilted) & is_bend[:, None], -1, axis=0)  # it follows its number's row
    kind = np.select([shifted, tilted, bent], ["shift", "slope", "bend"], "")
    columns = {"effect": points.mean(axis=0), "lower": lower, "upper": upper}
    columns = {name: part.astype(float) for name, part in columns.items()}
    columns |= {"flagged": kind != "", "kind": kind}
    return _stacked("item", names, contrasts, {n: part.T for n, part in columns.items()})


def interaction_table(
    names: list[str], basis: Basis, draws: Floats, sensitivity: Sensitivity
) -> pd.DataFrame:
    """See `Bias.interactions`. `draws` is draws x columns x directions."""
    first = len(basis.term_of) - len(basis.rules)
    points = draws[:, first:] @ sensitivity.points
    lower, upper = np.quantile(points, _TAILS, axis=0).reshape(2, *points.shape[1:])
    least = _LEAST_SHIFT * sensitivity.item_sds
    rule, j = at = np.nonzero((lower > least) | (upper < -least))
    columns = {
        "item": pd.array(np.array(names)[j], "str"),
        "subgroup": pd.array([basis.describe(basis.rules[r]) for r in rule], "str"),
        "share": basis.means[first + rule],
        "effect": points.mean(axis=0)[at],
        "lower": lower[at],
        "upper": upper[at],
    }
    return pd.DataFrame(columns).sort_values("effect", key=abs, ascending=False, ignore_index=True)


def gap_table(
    factors: list[str], contrasts: Contrasts, sample: Responses, naive: LatentMeans,
    adjusted: LatentMeans, doubts: Floats,
) -> pd.DataFrame:  # fmt: skip
    """See `Bias.gaps`. `doubts` is draws x contrasts x factors: what other draws add to a gap."""
    by_factor = []
    n = sample.weights.sum() ** 2 / (sample.weights**2).sum()
    for f in range(len(factors)):
        gaps, doubt = adjusted.gaps(f, contrasts), doubts[:, :, f]
        of_unit = (
            gaps**2 * np.average(adjusted.steps[:, f] ** 2, weights=sample.weights) ** 2 / n / 2
        )
        errors = np.sqrt(adjusted.variances(f, contrasts, sample) + of_unit)
        lower, upper = gaps + _mixture_quantiles(doubt, errors)
        span = np.diff(np.quantile(doubt, _TAILS, axis=0), axis=0)[0]
        is_ambiguous = (span > _AMBIGUOUS) & (span > 4 * errors)
        by_factor.append(
            (naive.gaps(f, contrasts), gaps + doubt.mean(axis=0), lower, upper, is_ambiguous)
        )
    names = "naive", "adjusted", "lower", "upper", "ambiguous"
    columns = dict(zip(names, map(np.array, zip(*by_factor, strict=True)), strict=True))
    return _stacked("factor", factors, contrasts, columns)


def effect_table(
    contrasts: Contrasts, draws: Floats, directions: Directions, forced: Mask
) -> pd.DataFrame:
    """The contrasts and directions whose 95% interval leaves out 0, or that are `forced`."""
    mean = draws.mean(axis=0, dtype=float)
    row, d = np.nonzero((np.abs(mean) > draws.std(axis=0)) | forced)
    lower, upper = np.quantile(draws[:, row, d], _TAILS, axis=0).astype(float)
    table = contrasts.table.iloc[row].reset_index(drop=True)
    table["subject"] = [directions.each[at].subject for at in d.tolist()]
    table["parameter"] = [directions.each[at].parameter for at in d.tolist()]
    table = table.assign(effect=mean[row, d], lower=lower, upper=upper)
    return table[(lower > 0) | (upper < 0) | forced[row, d]].reset_index(drop=True)


def _stacked(
    what: str, names: list[str], contrasts: Contrasts, columns: dict[str, np.ndarray]
) -> pd.DataFrame:
    """A row for each name and contrast, from names x contrasts arrays."""
    shown = np.flatnonzero(~contrasts.is_bend)
    table = contrasts.table.iloc[np.tile(shown, len(names))].reset_index(drop=True)
    table.insert(0, what, np.repeat(names, len(shown)))
    return table.assign(**{name: part[:, shown].ravel() for name, part in columns.items()})


def _is_beyond(draws: Floats, least: float) -> Mask:
    return np.maximum((draws > least).mean(axis=0), (draws < -least).mean(axis=0)) > _TAILS[1]


def _mixture_quantiles(centres: Floats, sds: Floats) -> Floats:
    """The 95% limits of each column's mixture of normals, by bisection."""
    centres = np.sort(centres, axis=0)[len(centres) // 400 :: max(len(centres) // 200, 1)]
    low = np.tile(centres[0] - 2 * sds, (2, 1))
    width = centres[-1] - centres[0] + 4 * sds
    for _ in range(14):
        width /= 2
        below = ndtr((low[:, None] + width - centres) / sds).mean(axis=1)
        low += width * (below < _TAILS[:, None])
    return low + width / 2


def _in_points(codebook: Codebook, values: Floats) -> Floats:
    """Answers as the numbers in the data, or as category numbers where those are words."""
    points = values.copy()
    for j, name in enumerate(codebook.names):
        categories = codebook.categories.get(name, ())
        if len(categories) and not any(isinstance(category, str) for category in categories):
            points[:, j] = np.array(categories, float)[np.nan_to_num(values[:, j]).astype(int)]
    return points
