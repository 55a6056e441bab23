"""What a model's matrices imply. These graphs are as small as the model, never the data.

Written with operators only, they run on PyTensor variables and on NumPy arrays alike.
"""

from typing import Any

from lvmodels import symbolic as pt
from lvmodels.spec.matrices import Matrices


def factor_moments(m: Matrices) -> tuple[Any, Any]:
    """The factors' mean and covariance. Paths are one step deep, so (I - B)^-1 is I + B."""
    spread = m.factor_cov + m.paths @ m.factor_cov
    return m.factor_means + m.paths @ m.factor_means, spread + spread @ m.paths.T


def implied_moments(m: Matrices) -> tuple[Any, Any]:
    """The mean and covariance of the items' latent responses."""
    mean, cov = factor_moments(m)
    return m.intercepts + m.loadings @ mean, m.loadings @ cov @ m.loadings.T + m.residual_cov


def standardised_moments(m: Matrices, ordinal: Any) -> tuple[Any, Any]:
    """Thresholds and covariances with ordinal responses at unit variance, as polychorics have it.

    A numeric item's first "threshold" comes out as minus its mean.
    """
    mean, cov = implied_moments(m)
    variance = (m.loadings @ factor_moments(m)[1] * m.loadings).sum(axis=1) + m.residual_var
    sd = ((1 + ordinal * (variance - 1)) ** 0.5)[:, None]
    return (m.thresholds - mean[:, None]) / sd, cov / sd / sd.T


def standard_form(m: Matrices, mean: Any, root: Any) -> tuple[Any, Any]:
    """Slopes and cuts on x ~ N(0, I), for factors mean + root @ x, in units of the residual.

    A graded answer is above category k with probability link(slopes @ x - cuts[k]).
    """
    sd = m.residual_var[:, None] ** 0.5
    return m.loadings @ root / sd, (m.thresholds - (m.intercepts + m.loadings @ mean)[:, None]) / sd


def cholesky_columns(cov: Any, n_columns: int) -> list[Any]:
    """By elimination: PyTensor's own Cholesky has a derivative that numba cannot compile."""
    columns = []
    for d in range(n_columns):
        columns.append(cov[d] / cov[d, d] ** 0.5)
        cov = cov - columns[-1][:, None] * columns[-1]
    return columns


def own_standard_form(m: Matrices, n_dimensions: int) -> tuple[Any, Any]:
    """The standard form under the model's own factor distribution, on its first-order factors."""
    mean, cov = factor_moments(m)
    return standard_form(m, mean, pt.stack(cholesky_columns(cov, n_dimensions), axis=1))


def site_form(
    m: Matrices, of_factors: Any, of_items: Any, identity: Any, noise: Any
) -> tuple[Any, Any, Any]:
    """Each item's slope on its standardised site, its cuts, and the sites' correlations.

    `of_factors` and `of_items` have a row for each site, with a 1 for the factor or the item's
    predictor that it is. An item with a positive `noise` keeps only that much residual variance,
    and its site takes the rest: `m.residual_cov` holds those residuals, by site.
    """
    mean, cov = factor_moments(m)
    reads = of_factors + of_items @ m.loadings
    site_cov = reads @ cov @ reads.T + m.residual_cov - identity * (of_items @ noise)
    sd = (site_cov * identity).sum(axis=1) ** 0.5
    of_own_site = sd @ of_items
    slopes = of_own_site + (1 - of_items.sum(axis=0)) * (m.loadings @ (sd @ of_factors))
    unit = (noise + (noise <= 0) * m.residual_var)[:, None] ** 0.5
    cuts = m.thresholds - (m.intercepts + m.loadings @ mean)[:, None]
    return slopes[:, None] / unit, cuts / unit, site_cov / sd / sd[:, None]
