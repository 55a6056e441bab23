"""Starting values, a function of the sample alone, so that equal samples get equal fits."""

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtri

from lvmodels.arrays import Floats
from lvmodels.data.responses import Responses
from lvmodels.errors import FitError
from lvmodels.spec.identification import identified
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices

_MOST_COMMUNALITY = 0.9
_SAMPLE = 10_000  # more rows would not improve a start


def start_values(layout: Layout, responses: Responses, correlated: bool = True) -> Floats:
    """A factor analysis of the item correlations, expressed on the model's own scale."""
    items, blank = layout.items, layout.blank()
    mean, sd, corr = pairwise_moments(responses.values[:: 1 + len(responses) // _SAMPLE])
    if not (sd[~items.ordinal] > 0).all():
        raise FitError(
            f"Item {items.names[np.argmax(~items.ordinal & ~(sd > 0))]!r} does not vary."
        )
    sd = np.where(sd > 0, sd, 1.0)
    loadings = _factor_loadings(corr, layout.pattern.loadings)
    factor_cov, paths = blank.factor_cov, blank.paths
    if len(factor_cov) > 1 and correlated:
        factor_cov, paths = _factor_relations(corr, loadings, layout)
    unit, thresholds = sd, blank.thresholds
    if items.ordinal.any():
        counts = responses.category_counts.sum(axis=0) + 0.25 * np.insert(items.has_cut, 0, 1, 1)
        shares = counts.cumsum(axis=1)[:, :-1] / counts.sum(axis=1, keepdims=True)
        quantiles = ndtri(np.where(items.has_cut, shares, 0.5))
        # Category numbers correlate less than the latent responses behind them.
        density = (np.exp(-0.5 * quantiles**2) * items.has_cut).sum(axis=1) / np.sqrt(2 * np.pi)
        unit = np.where(items.ordinal, density, sd)
        loadings = loadings * (sd / unit)[:, None]
    communality = (loadings**2).sum(axis=1)
    loadings = loadings * np.sqrt(_MOST_COMMUNALITY / communality.clip(_MOST_COMMUNALITY))[:, None]
    unique = 1 - communality.clip(max=_MOST_COMMUNALITY)
    spread = np.where(items.ordinal, items.link_sd / np.sqrt(unique), sd)
    if items.ordinal.any():
        thresholds = np.where(items.has_cut, quantiles * spread[:, None], thresholds)
    residual_var = np.where(items.ordinal, 1.0, unique * sd**2)
    pooled = Matrices(
        loadings * spread[:, None], paths, factor_cov, blank.factor_means,
        np.diag(residual_var), residual_var, mean * ~items.ordinal, thresholds,
    )  # fmt: skip
    groups = [pooled]
    if layout.n_groups > 1:
        groups = _by_group(pooled, loadings, (responses.values - mean) / unit, responses)
    theta = layout.project(identified(layout, groups))
    theta[layout.given_starts[0]] = layout.given_starts[1]
    return theta


def pairwise_moments(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Means, SDs and correlations from whatever was answered; 0 where nothing was."""
    missing = np.isnan(values)
    if missing.any():
        given = 1.0 - missing
        pairs = np.maximum(given.T @ given, 1)
        mean = np.nansum(values, axis=0) / pairs.diagonal()
        centred = np.where(missing, 0.0, values - mean)
    else:
        pairs = np.array(len(values))
        mean = np.ones(len(values)) @ values / pairs
        centred = values - mean
    cov = centred.T @ centred / pairs
    sd = np.sqrt(cov.diagonal())
    return mean, sd, (cov / np.maximum(sd * sd[:, None], 1e-300)).clip(-1, 1)


def _factor_loadings(corr: Floats, pattern: Floats) -> Floats:
    """Each factor's principal axis, with a variable on several factors shared between them."""
    loadings = np.zeros(pattern.shape)
    for factor in range(pattern.shape[1]):
        own = pattern[:, factor].nonzero()[0]
        if len(own):
            loadings[own, factor] = _principal_axis(corr[own[:, None], own])
    return loadings / np.sqrt(np.maximum((pattern != 0).sum(axis=1, keepdims=True), 1))


def _principal_axis(corr: Floats) -> Floats:
    size = len(corr)
    if size == 1:
        return np.array([0.9])
    corr.flat[:: size + 1] = 0.0
    corr.flat[:: size + 1] = np.abs(corr).max(axis=1)
    for _ in range(2):
        values, vectors, _ = lapack.dsyev(corr)
        axis = vectors[:, -1] * np.sqrt(max(values[-1], 1e-2))
        corr.flat[:: size + 1] = axis**2
    # A loading near 0 would blow up the scale of a factor that it marks.
    return np.copysign(np.maximum(np.abs(axis), 0.1), axis)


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
