"""The factors of people who each have their own prior or item parameters, at one draw."""

from functools import cached_property

import numpy as np
from scipy.special import ndtr

from lvmodels.arrays import Floats, Ints
from lvmodels.bayes.effects import Effects, Readings, Sites, site_stretch
from lvmodels.bayes.regressions import plain
from lvmodels.bayes.sites import integrate
from lvmodels.data.items import Items, parameter_pool
from lvmodels.generating.answers import answers_given
from lvmodels.likelihood.cells import Cells
from lvmodels.likelihood.propagation import Propagation
from lvmodels.scoring.densities import quantiles
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices


def prior_factors(m: Matrices, effects: Effects, n: int, rng: np.random.Generator) -> Floats:
    """People x factors: new people, with the priors that the effects give the old ones."""
    k = len(m.factor_means)
    disturbances = rng.multivariate_normal(np.zeros(k), m.factor_cov, n)
    if effects.person_trait_sd is not None:
        disturbances *= effects.person_trait_sd
    if effects.person_trait_mean is not None:
        disturbances += effects.person_trait_mean
    factors = Readings.of(m, np.eye(k), None, k)
    return factors.centre + disturbances @ factors.levers.T


def new_answers(
    layout: Layout, theta: Floats, effects: Effects, group: Ints, rng: np.random.Generator,
    trait: Floats | None = None,
) -> Floats:  # fmt: skip
    """People x items, from each person's trait or else from a new one under their prior."""
    values = np.empty((len(group), len(layout.items.names)))
    for g in np.unique(group).tolist():
        rows, m = group == g, effects.on_group(plain(layout, layout.matrices(theta, g)), g)
        theirs = effects.of_people(rows)
        factors = prior_factors(m, theirs, int(rows.sum()), rng) if trait is None else trait[rows]
        values[rows] = answers_given(layout.items, m, theirs.on_items(factors @ m.loadings.T), rng)
    return values


def prior_moments(m: Matrices, effects: Effects, n: int) -> tuple[Floats, Floats]:
    """People x factors, and people x factors x factors: the priors of one group's people."""
    k, group = len(m.factor_means), np.zeros(n, int)
    factors = Readings._make(part[None] for part in Readings.of(m, np.eye(k), np.zeros((k, k)), k))
    covs, classes = factors.covs(effects, group, np)
    return np.broadcast_to(factors.centre + factors.shifts(effects, group), (n, k)), covs[classes]


class PersonalIntegral:
    """`sites.integrate` for one group's people, with what it says about their factors."""

    def __init__(self, items: Items, m: Matrices, effects: Effects, values: Floats) -> None:
        self.m, self.effects, group = m, effects, np.zeros(len(values), int)
        sites = Propagation(items, m, values)
        *parts, readings = Sites.of(m, sites, effects.least_spread(np), np)
        form = Sites._make([*(p[None] for p in parts), Readings._make(p[None] for p in readings)])
        stretch = site_stretch(sites, effects)
        self._levers = form.readings.levers * (1 if stretch is None else stretch[..., None])
        pool = parameter_pool(form.cuts, form.extras)
        self.integral, self.nodes, self._means, self._covs, self._classes = integrate(
            sites, form, effects, values, group, lambda at: Cells.table(items, at[0], pool).logp, np
        )

    def moments(self) -> tuple[Floats, Floats]:
        """People x factors: the posterior means and variances."""
        mean, cov, with_sites = self._prior
        shifts = np.matvec(with_sites, self.integral.by_mean)
        gained = 2 * np.vecdot(with_sites @ self.integral.by_cov, with_sites)
        return mean + shifts, np.diagonal(cov, axis1=1, axis2=2) + gained - shifts**2

    def draw(self, rng: np.random.Generator) -> Floats:
        """People x factors. Each site keeps its whole posterior; a normal copula joins them."""
        mean, cov, with_sites = self._prior
        site_cov, shares = self.integral.site_cov, self.integral.shares
        sd = np.sqrt(np.diagonal(site_cov, axis1=1, axis2=2))
        chances = ndtr(_normal_noise(site_cov, rng) / sd).T
        by_site = zip(shares, chances, strict=True)
        drawn = np.vstack([quantiles(density, self.nodes, p[None]) for density, p in by_site]).T
        gain = with_sites @ np.linalg.pinv(self._covs, 1e-10, hermitian=True)[self._classes]
        left = _normal_noise(cov - gain @ with_sites.mT, rng)
        return mean + np.matvec(gain, drawn - self._means) + left

    @cached_property
    def _prior(self) -> tuple[Floats, Floats, Floats]:
        """Each person's mean and covariance of the factors, and those with the sites."""
        m, k, sd = self.m, len(self.m.factor_means), self.effects.person_trait_sd
        inner = m.factor_cov if sd is None else m.factor_cov * sd[:, None] * sd[..., None]
        with_sites = Readings.of(m, np.eye(k), None, k).levers @ inner @ self._levers.mT
        return *prior_moments(m, self.effects, len(self._means)), with_sites


def _normal_noise(covs: Floats, rng: np.random.Generator) -> Floats:
    variances, directions = np.linalg.eigh(covs)
    return np.matvec(directions, np.sqrt(variances.clip(0)) * rng.normal(size=variances.shape))
