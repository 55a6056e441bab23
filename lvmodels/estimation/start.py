"""Starting values, a function of the sample alone, so that equal samples get equal fits."""

import math

import numpy as np
from scipy.special import ndtri

from lvmodels.arrays import Floats, kernel
from lvmodels.data.responses import Responses
from lvmodels.errors import FitError
from lvmodels.spec.identification import identified
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices

_MOST_COMMUNALITY = 0.9
_SAMPLE = 10_000  # more rows would not improve a start


def start_values(layout: Layout, responses: Responses, correlated: bool = True) -> Floats:
    """A factor analysis of the item correlations, expressed on the model's own scale."""
    items, blank = layout.items, layout.blank
    mean, sd, corr = pairwise_moments(responses.values[:: 1 + len(responses) // _SAMPLE])
    for j in (sd == 0).nonzero()[0]:
        if not items.ordinal[j] and responses.observed[:, j].any():
            raise FitError(f"Item {items.names[j]!r} does not vary.")
        sd[j] = 1.0
    loadings = _factor_loadings(corr, layout.pattern.loadings)
    factor_cov, paths = blank.factor_cov, blank.paths
    if len(factor_cov) > 1 and correlated:
        factor_cov, paths = _factor_relations(corr, loadings, layout)
    unit, thresholds = sd, blank.thresholds
    if items.ordinal.any():
        counts = responses.category_counts.sum(axis=0) + 0.25 * items.has_category
        shares = counts.cumsum(axis=1)[:, :-1] / counts.sum(axis=1, keepdims=True).clip(1e-300)
        quantiles = ndtri(np.where(items.has_cut, shares, 0.5))
        # Category numbers correlate less than the latent responses behind them.
        density = (np.exp(-0.5 * quantiles**2) * items.has_cut).sum(axis=1) / np.sqrt(2 * np.pi)
        unit = np.where(items.ordinal, density, sd)
        loadings = loadings * (sd / unit)[:, None]
    loadings /= np.sqrt(np.maximum(np.vecdot(loadings, loadings) / _MOST_COMMUNALITY, 1))[:, None]
    unique = 1 - np.vecdot(loadings, loadings)
    spread = np.where(items.ordinal, items.link_sd / np.sqrt(unique), sd)
    if items.ordinal.any():
        thresholds = np.where(items.has_cut, quantiles * spread[:, None], thresholds)
    residual_var = np.where(items.ordinal, 1.0, unique * sd**2)
    pooled = Matrices(
        loadings * spread[:, None], paths, factor_cov, blank.factor_means,
        blank.residual_cov * residual_var, residual_var, mean * ~items.ordinal, thresholds,
    )  # fmt: skip
    groups = [pooled]
    if layout.n_groups > 1:
        groups = _by_group(pooled, loadings, (responses.values - mean) / unit, responses)
    theta = layout.project(identified(layout, groups))
    for i, value in layout.given_starts.items():
        theta[i] = value
    return theta


def pairwise_moments(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Means, SDs and correlations from whatever was answered; 0 where nothing was."""
    return _pairwise_moments(np.ascontiguousarray(values.T))


@kernel
def _pairwise_moments(by_item: Floats) -> tuple[Floats, Floats, Floats]:
    p, n = by_item.shape
    mean, sd, corr = np.empty(p), np.empty(p), np.empty((p, p))
    for a in range(p):
        total = count = 0.0
        for i in range(n):
            given = not np.isnan(by_item[a, i])
            total, count = total + (by_item[a, i] if given else 0.0), count + given
        mean[a] = total / max(count, 1.0)
        for b in range(a, -1, -1):
            total = count = 0.0
            for i in range(n):
                product = (by_item[a, i] - mean[a]) * (by_item[b, i] - mean[b])
                given = not np.isnan(product)
                total, count = total + (product if given else 0.0), count + given
            if a == b:
                sd[a] = np.sqrt(total / max(count, 1.0))
            r = total / max(count * sd[a] * sd[b], 1e-300)
            corr[a, b] = corr[b, a] = min(max(r, -1.0), 1.0)
    return mean, sd, corr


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
                        shared, size = (
                            shared + corr[a, b] * loadings[b, f],
                            size + loadings[b, f] ** 2,
                        )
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
    """Give each group the factor means that explain its item means."""
    means = np.zeros((responses.n_groups, loadings.shape[1]))
    for g, rows in responses.group_rows.items():
        counts = responses.observed[rows].sum(axis=0)
        asked = counts > 0
        item_means = np.nansum(deviations[rows], axis=0)[asked] / counts[asked]
        means[g] = np.linalg.lstsq(loadings[asked], item_means)[0]
    within = np.sqrt((1 - means[responses.group].var(axis=0)).clip(0.1))
    factor_cov = pooled.factor_cov * within * within[:, None]
    return [pooled._replace(factor_means=mean, factor_cov=factor_cov) for mean in means]
