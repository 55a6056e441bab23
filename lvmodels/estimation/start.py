"""Starting values, a function of the sample alone, so that equal samples get equal fits."""

import math
from dataclasses import replace

import numpy as np

from lvmodels.arrays import Floats, kernel
from lvmodels.data.pairwise import pairwise_moments
from lvmodels.data.responses import Responses
from lvmodels.errors import FitError
from lvmodels.families import FAMILIES
from lvmodels.spec.identification import identified
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.paths import PathLayout

_MOST_COMMUNALITY = 0.9
_MOST_LOADING = math.sqrt(_MOST_COMMUNALITY)
_SAMPLE = 10_000  # more rows would not improve a start


def start_values(layout: Layout, responses: Responses, correlated: bool = True) -> Floats:
    """A factor analysis of the item correlations, expressed on the model's own scale."""
    if isinstance(layout, PathLayout):
        return _without_regressions(layout, responses, correlated)
    items, blank = layout.items, layout.blank
    mean, sd, corr = _moments(responses.values)
    for j in (sd == 0).nonzero()[0]:
        if not items.ordinal[j] and responses.observed[:, j].any():
            raise FitError(f"Item {items.names[j]!r} does not vary.")
        sd[j] = 1.0
    standardised = _factor_loadings(corr, layout.pattern.loadings)
    factor_cov, paths = blank.factor_cov, blank.paths
    if len(factor_cov) > 1 and correlated:
        factor_cov, paths = _factor_relations(corr, standardised, layout)
    sizes = np.sqrt(np.vecdot(standardised, standardised)) + 1e-300
    slopes, thresholds = _slopes_and_thresholds(layout, responses, np.minimum(sizes, _MOST_LOADING))
    unit = np.where(items.ordinal, 1.0, sd)
    residual_var = np.where(items.ordinal, 1.0, (1 - slopes**2) * sd**2)
    pooled = Matrices(
        standardised * (slopes * unit / sizes)[:, None], paths, factor_cov, blank.factor_means,
        blank.residual_cov * residual_var, residual_var, mean * ~items.ordinal, thresholds,
        blank.extras,
    )  # fmt: skip
    groups = [pooled]
    if layout.n_groups > 1:
        groups = _by_group(pooled, standardised, (responses.values - mean) / sd, responses)
    theta = layout.project(identified(layout, groups))
    for i, value in layout.given_starts.items():
        theta[i] = value
    return theta


def _without_regressions(layout: PathLayout, responses: Responses, correlated: bool) -> Floats:
    """The start of the factor model that remains when every regression is 0."""
    factors, items = layout.factors[: layout.n_own], set(layout.items.names)
    kept = [
        row
        for row in layout.table
        if row.op != "~"
        and row.lhs not in layout.terms
        and (row.op != "~~" or (row.lhs in items) == (row.rhs in items))
    ]
    places = {tie: i for i, tie in enumerate({row.tie: 0 for row in kept if row.value is None})}
    table = [
        replace(row.freed(places[row.tie]), start=None) if row.value is None else row
        for row in kept
    ]
    entries = np.array([placement.fixed for placement in layout.placements])
    if places:
        plain = Layout(table, layout.items, factors or ["none"], layout.n_first_order)
        values = plain.read(plain.all_matrices(start_values(plain, responses, correlated)))
        for row, value in zip(kept, values, strict=True):
            entries[row.group, layout.slots(row)] = value
    theta = layout.project([layout.unflatten(group) for group in entries])
    theta[list(layout.given_starts)] = list(layout.given_starts.values())
    return theta


def _moments(values: Floats) -> tuple[Floats, Floats, Floats]:
    return pairwise_moments(values[:: 1 + len(values) // _SAMPLE])


def _slopes_and_thresholds(
    layout: Layout, responses: Responses, correlations: Floats
) -> tuple[Floats, Floats]:
    """Each family's start, for items that correlate this much with a standard normal trait."""
    items = layout.items
    slopes, thresholds = correlations.copy(), layout.blank.thresholds.copy()
    if items.any_ordinal:
        counts = responses.category_counts.sum(axis=0) + 0.25 * items.has_category
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
        for family, members in items.members.items():
            slopes[members], thresholds[members] = FAMILIES[family].start(
                shares[members], correlations[members]
            )
        thresholds = np.where(items.has_cut, thresholds, layout.blank.thresholds)
    return slopes, thresholds


@kernel
def _factor_loadings(corr: Floats, pattern: Floats) -> Floats:
    """Each factor's least-squares loadings; a variable on several is shared between them."""
    p, m = pattern.shape
    loadings = np.zeros((p, m))
    for f in range(m):
        hub, strongest = 0, -1.0
        for a in range(p):
            strength = 0.0
            for b in range(p):
                strength += corr[a, b] ** 2 if pattern[a, f] and pattern[b, f] else 0.0
            if strength > strongest:
                hub, strongest = a, strength
        for a in range(p):
            loadings[a, f] = math.copysign(0.6, corr[a, hub]) if pattern[a, f] else 0.0
        for _ in range(6):
            for a in range(p):
                shared = size = 0.0
                for b in range(p):
                    if b != a:
                        shared += corr[a, b] * loadings[b, f]
                        size += loadings[b, f] ** 2
                if pattern[a, f]:
                    best = shared / size if size else 0.9
                    # A loading near 0 would blow up the scale of a factor that it marks.
                    loadings[a, f] = math.copysign(min(max(abs(best), 0.1), 0.95), best)
    for a in range(p):
        n_factors = 0
        for f in range(m):
            n_factors += pattern[a, f] != 0
        for f in range(m):
            loadings[a, f] /= math.sqrt(max(n_factors, 1))
    return loadings


def _factor_relations(corr: Floats, loadings: Floats, layout: Layout) -> tuple[Floats, Floats]:
    """Disturbance covariances and second-order loadings, from correlations of composites."""
    values, vectors = np.linalg.eigh(corr)
    composites = loadings.T @ (vectors * values.clip(0.01) @ vectors.T) @ loadings
    sd = np.sqrt(composites.diagonal().clip(1e-12))
    factor_corr = composites / sd / sd[:, None]
    if layout.pattern.loadings.astype(bool).sum(axis=1).max() > 1:
        factor_corr *= 0.5  # composites that share items overstate it
    np.fill_diagonal(factor_corr, 1.0)
    paths = _factor_loadings(factor_corr, layout.pattern.paths)
    exogenous = ~paths.any(axis=1)
    factor_cov = factor_corr * np.outer(exogenous, exogenous)
    np.fill_diagonal(factor_cov, 1 - (paths**2).sum(axis=1).clip(max=_MOST_COMMUNALITY))
    return factor_cov, paths


def _by_group(
    pooled: Matrices, loadings: Floats, deviations: Floats, responses: Responses
) -> list[Matrices]:
    """Give each group the factor means and SDs that explain its item means and covariances."""
    groups, pairs = [], 1 - np.eye(len(loadings))
    for g in range(responses.n_groups):
        item_means, sd, corr = _moments(deviations[responses.group == g])
        varying = loadings * (sd > 0)[:, None]  # only the items that vary in this group
        shared = np.vecdot(varying.T, varying.T @ (pairs * corr * sd * sd[:, None]))
        size = np.vecdot(varying.T**2, varying.T**2 @ pairs)
        # The constant draws towards 1 a factor that few or no pairs of items inform.
        spread = np.sqrt(((shared + 0.05) / (size + 0.05)).clip(0.2, 5))
        factor_cov = pooled.factor_cov * spread * spread[:, None]
        means = np.linalg.lstsq(varying, item_means)[0]
        groups.append(pooled._replace(factor_means=means, factor_cov=factor_cov))
    return groups
