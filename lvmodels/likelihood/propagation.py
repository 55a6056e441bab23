"""Integration by expectation propagation, for any number of factors.

Every item depends on one *site*. Items that load on one factor alone share that factor as theirs.
An item has a site of its own, its linear predictor, if it loads on several factors, or if its
residual is *split*: part of it stays with the item as noise, and the site takes the rest, and with
it any residual covariances.
"""

import math
from dataclasses import dataclass

import numpy as np

from lvmodels.arrays import Floats, Mask
from lvmodels.data.items import Items
from lvmodels.errors import ModelError
from lvmodels.graphs import compiled
from lvmodels.graphs.structure import factor_moments, implied_moments, site_form
from lvmodels.likelihood import sweeps
from lvmodels.likelihood.form import Form, flat_moves
from lvmodels.likelihood.grid import RADIUS, Grid, grid, node_counts
from lvmodels.likelihood.integrator import Integral, Integrator
from lvmodels.likelihood.mixture import Design
from lvmodels.spec.matrices import Matrices

BEYOND_OUTLIERS = 2.0  # SDs of grid past the furthest numeric answer


@dataclass
class SiteIntegral(Integral):
    """With each person's gradient in the sites' means and covariances, and their posterior's."""

    by_mean: Floats
    by_cov: Floats
    site_cov: Floats

    def error(self, grid: Grid) -> Floats:
        """About what each log-likelihood lacks: the first terms of Opper, Paquet and Winther's
        expansion in the sites' skewness and kurtosis.
        """
        mean, second, third, fourth = np.moveaxis(
            self.shares @ (grid.nodes.T ** np.arange(1, 5)), (2, 0), (0, 2)
        )
        variance = second - mean**2
        skew = (third - mean * (3 * variance + mean**2)) / variance**1.5
        central = fourth - mean * (4 * third - mean * (6 * second - 3 * mean**2))
        kurtosis = central / variance**2 - 3
        sd = np.sqrt(np.diagonal(self.site_cov, axis1=1, axis2=2))
        rho = np.triu(self.site_cov / sd[:, None] / sd[:, :, None], 1)
        cubes = rho * rho * rho
        by_skew = np.vecdot(skew, np.matvec(cubes, skew))
        return by_skew / 6 + np.vecdot(kurtosis, np.matvec(cubes * rho, kurtosis)) / 24


class Propagation(Integrator):
    """For models whose matrices are nonzero only where `pattern` is, and answers like `values`."""

    def __init__(
        self, items: Items, pattern: Matrices, values: Floats, split_numeric: bool = True
    ) -> None:
        self.items = items
        loads = pattern.loadings != 0
        # A split keeps an item integrable even if it has little or no residual of its own.
        covaries = np.count_nonzero(pattern.residual_cov, axis=1) > 1
        self.is_split = covaries | (~items.ordinal & split_numeric) | (pattern.residual_var == 0)
        # A factor that an item gives exactly would leave its site no width, so its items split too.
        is_known = loads[pattern.residual_var == 0].any(axis=0)
        can_split = np.array([family.has_normal_residual for family in items.families])
        self.is_split |= loads @ is_known & can_split
        if (stuck := loads @ is_known & ~(loads @ ~is_known) & ~can_split).any():
            raise ModelError(
                f"{items.names[stuck.argmax()]!r} depends only on modelled variables that have no "
                "measurement error, so it must be numeric, or graded with link='probit'."
            )
        has_own = self.is_split | (loads.sum(axis=1) > 1)
        n_items, n_factors = loads.shape
        keys = np.where(has_own, n_factors + np.arange(n_items), loads.argmax(axis=1))
        keys, sites = np.unique(keys, return_inverse=True)
        self.sites, self.n_sites = sites.astype(np.uint32), len(keys)
        selection = np.eye(n_factors + n_items)[keys]
        self.of_factors, self.of_items = (part.copy() for part in np.hsplit(selection, [n_factors]))
        numeric = values[:, ~items.ordinal]
        self._extremes = [f.reduce(numeric, initial=np.nan) for f in (np.fmin, np.fmax)]

    def form(self, m: Matrices) -> Form:
        slopes, cuts, correlations = site_form(self._by_site(m), *self._constants(m))
        return Form(slopes, cuts, m.extras, correlations)

    def linearised(self, m: Matrices, directions: Matrices) -> tuple[Form, Floats]:
        slopes, cuts, correlations, d_slopes, d_cuts, d_correlations = (
            compiled.site_form().linearised(
                self._by_site(m), self._by_site(directions), *self._constants(m)
            )
        )
        moves = Form(d_slopes, d_cuts, directions.extras, d_correlations)
        return Form(slopes, cuts, m.extras, correlations), flat_moves(moves)

    def pulled(self, m: Matrices, form: Form, gradient: Floats) -> Matrices:
        """The gradient in the matrices, given the flat one in their form."""
        ends = np.cumsum([form.slopes.size, form.cuts.size, form.extras.size, 2])
        slopes, cuts, extras, _, correlations = np.split(gradient, ends)
        weights = (
            slopes.reshape(form.slopes.shape),
            cuts.reshape(form.cuts.shape),
            correlations.reshape(form.correlations.shape),
        )
        by_matrix = compiled.site_form().gradient(self._by_site(m), weights, *self._constants(m))
        of_split = self.of_items * self.is_split
        by_residual = of_split.T @ by_matrix.residual_cov @ of_split
        return by_matrix._replace(residual_cov=by_residual, extras=extras)

    def grid(self, form: Form, share: float = 1.0, reach: float = 1.0) -> Grid | None:
        correlations, slopes = form.correlations, form.slopes[:, 0]
        information = np.bincount(self.sites, self.items.most_information * slopes**2)
        if not math.isfinite(information.sum() + correlations.sum()):
            return None
        # Correlations a little beyond the possible still give every person a proper posterior.
        levers = correlations * np.sqrt(information)
        values, vectors = np.linalg.eigh(np.sqrt(information)[:, None] * levers)
        narrowest = (1 - (levers @ vectors) ** 2 @ (1 / (1 + values))).min()
        if not (values[0] > -1 and narrowest > 0):
            return None
        widening = self._widening(form)
        return grid(node_counts(np.array([1 / narrowest]), share * widening), reach * widening)

    def integrate(self, design: Design, logp: Floats, form: Form, grid: Grid) -> SiteIntegral:
        variances, directions = np.linalg.eigh(form.correlations)
        kept = np.abs(variances) > 1e-11
        n, rank = len(design.rows), np.count_nonzero(kept)
        sites = self.column_sites, logp, grid.nodes[0], np.ascontiguousarray(directions[:, kept])
        prior = np.zeros((n, rank)), np.diag(variances[kept])[None], np.zeros(n, np.int64)
        return SiteIntegral(*sweeps.propagate(*design, *sites, *prior, sweeps.TOLERANCE))

    def factor_posterior(
        self, m: Matrices, grid: Grid, integral: Integral
    ) -> tuple[Floats, Floats]:
        assert isinstance(integral, SiteIntegral)
        mean, cov = factor_moments(m)
        with_sites = cov @ self._standard_reads(m).T
        shifts = integral.by_mean @ with_sites.T
        products = (with_sites[:, None] * with_sites[:, :, None]).reshape(len(cov), -1)
        squares = cov.diagonal() + 2 * integral.by_cov.reshape(len(shifts), -1) @ products.T
        return mean + shifts, squares - shifts**2

    def reach_of_factors(self, m: Matrices) -> tuple[Floats, Floats]:
        """Factors x items: how far a factor's SD moves an item's site. Then each item's residual
        SD, in the units of the standard form.
        """
        reach = self._standard_reads(m)[self.sites] * np.sqrt(factor_moments(m)[1].diagonal())
        noise = np.where(self.is_split, self._noise(m), m.residual_var)
        return reach.T, np.sqrt(np.abs(m.residual_var) / noise)

    def _standard_reads(self, m: Matrices) -> Floats:
        """Sites x factors: the standardised sites' loadings."""
        reads, cov = self.of_factors + self.of_items @ m.loadings, factor_moments(m)[1]
        beside = self._by_site(m).residual_cov.diagonal() - self.of_items @ self._noise(m)
        return reads / np.sqrt(np.vecdot(reads @ cov, reads) + beside)[:, None]

    def moves_sites(self, directions: Matrices) -> Mask:
        """Which directions do more than move slopes and cuts in a straight line."""
        on_own_site = directions.loadings[:, self.of_items.any(axis=0)]
        of_factors = directions.paths, directions.factor_cov, directions.factor_means
        of_residuals = directions.residual_var, self._by_site(directions).residual_cov
        parts = on_own_site, *of_factors, *of_residuals
        return np.any([part.reshape(len(part), -1).any(axis=1) for part in parts], axis=0)

    def _by_site(self, m: Matrices) -> Matrices:
        """The split residuals' covariances in their sites' places, along any leading axis."""
        item, is_split = self.of_items.argmax(axis=1), self.of_items @ self.is_split
        residual_cov = m.residual_cov[..., item[:, None], item] * np.outer(is_split, is_split)
        return m._replace(residual_cov=np.ascontiguousarray(residual_cov))

    def _constants(self, m: Matrices) -> tuple[Floats, ...]:
        return self.of_factors, self.of_items, np.eye(self.n_sites), self._noise(m)

    def _noise(self, m: Matrices) -> Floats:
        """Half of a split response's variance given all others, which keeps its posterior widest.

        The integral is the same for any split, so derivatives take it as constant.
        """
        if not self.is_split.any():
            return np.zeros(len(self.is_split))
        try:
            noise = 0.5 / np.linalg.inv(implied_moments(m)[1]).diagonal()
        except np.linalg.LinAlgError:
            return np.full(len(self.is_split), np.nan)
        return np.where(self.is_split, np.where(noise > 0, noise, np.nan), 0.0)

    def _widening(self, form: Form) -> float:
        """How much further than usual the nodes must reach, to cover numeric outliers."""
        if self.items.all_ordinal:
            return 1.0
        numeric = ~self.items.ordinal
        zero, one = form.cuts[numeric, :2].T
        places = (zero + (one - zero) * self._extremes) / form.slopes[numeric, 0]
        furthest = np.nan_to_num(np.abs(places)).max() + BEYOND_OUTLIERS
        return min(max(1.0, math.ceil(2 * furthest / RADIUS[1]) / 2), 16.0)
