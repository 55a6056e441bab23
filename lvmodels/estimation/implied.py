"""What a marginal model implies for single items and pairs of items.

The *margins* are each ordinal item's category shares and each numeric item's mean and mean square
(the *singles*), then the mean product of every pair. Given the sites, items are independent.

A grid in all the factors is one site. Between two sites with correlation rho, Mehler's expansion
gives E[f(u) g(v)] as the sum of rho^n f_n g_n over the functions' Hermite coefficients. That makes
the margins' mean and Jacobian exact; only their covariance needs nodes in all the sites at once.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import eval_hermitenorm, factorial, ndtri

from lvmodels.arrays import Floats, Ints
from lvmodels.likelihood.cells import Cells
from lvmodels.likelihood.mixture import Design
from lvmodels.likelihood.propagation import SiteIntegral
from lvmodels.likelihood.shared import SharedLikelihood
from lvmodels.linalg import correlations

# Three Gauss-Hermite points stand in for a numeric answer, exactly up to its fifth moment.
_POINTS = np.array([-np.sqrt(3), 0.0, np.sqrt(3)])[:, None]
_CHANCES = np.array([1 / 6, 2 / 3, 1 / 6])[:, None]
_ORDERS, _POSTERIOR_TERMS = np.arange(40), 4  # of Mehler's expansions
_NODES_AT_ONCE, _DIMENSIONS_PER_RUN = 4096, 8


class _Answer(NamedTuple):
    """An item's distribution at each node. Arrays end in possible answers x nodes."""

    raw: Floats
    chances: Floats
    deviations: Floats  # from `means`; the first axis is its singles, then the scaled answer
    means: Floats  # that axis x nodes


class ImpliedMargins:
    """The margins of answers less `centre`, over `unit`; `moves` are the form's derivatives."""

    def __init__(
        self, likelihood: SharedLikelihood, moves: Floats, centre: Floats, unit: Floats
    ) -> None:
        self.likelihood, self.moves, self.centre, self.unit = likelihood, moves, centre, unit
        self.items, self.sites = likelihood.items, likelihood.integrator.sites
        self.n_sites, self.weights = (
            likelihood.integrator.n_sites,
            np.exp(likelihood.grid.log_weights),
        )
        p, sizes = len(centre), [k - 1 if k else 2 for k in self.items.n_categories]
        self.owners = np.repeat(np.arange(p), sizes)
        self.levels = np.arange(len(self.owners)) - np.searchsorted(self.owners, self.owners) + 1
        self.pairs = np.triu_indices(p, 1)
        self.first, self.second = (np.concatenate([self.owners, side]) for side in self.pairs)
        self.answers = self._answers(likelihood.table.logp)
        self.single_means, self.means = _stacked_means(self.answers)
        products = np.empty((p, p))
        for site, partners in enumerate(self._partners):
            products[self.sites == site] = (
                self.means[self.sites == site] * self.weights @ partners.T
            )
        self.mean = np.concatenate([self.single_means @ self.weights, products[self.pairs]])

    def totals(self, values: Floats, weights: Floats) -> Floats:
        """The weighted sum of people's margins, each as expected given their answers."""
        complete = ~np.isnan(values.sum(axis=1))
        z, w = (values[complete] - self.centre) / self.unit, weights[complete]
        totals = np.concatenate([w @ self._singles(values[complete]), (z.T * w @ z)[self.pairs]])
        for people in self.blocks(np.flatnonzero(~complete)):
            totals += weights[people] @ self.expected(values[people])
        return totals

    def expected(self, values: Floats) -> Floats:
        """People x margins: each margin's expectation given the person's answers."""
        (a, b), likelihood = self.pairs, self.likelihood
        z, singles = (values - self.centre) / self.unit, self._singles(values)
        rows = np.flatnonzero(np.isnan(values).any(axis=1))
        if not len(rows):
            return np.hstack([singles, z[:, a] * z[:, b]])
        missing, design = np.isnan(values[rows]), Design.of(self.items, values[rows])
        posterior = likelihood.integrator.integrate(
            design, likelihood.table.logp, likelihood.form, likelihood.grid
        )
        shares = posterior.shares
        z[rows] = np.where(missing, _averaged(shares, self.means, self.sites), z[rows])
        filled = _averaged(shares, self.single_means, self.sites[self.owners])
        singles[rows] = np.where(missing[:, self.owners], filled, singles[rows])
        products, neither = z[:, a] * z[:, b], missing[:, a] & missing[:, b]
        within = np.flatnonzero(neither.any(axis=0) & (self.sites[a] == self.sites[b]))
        both = _averaged(
            shares, self.means[a[within]] * self.means[b[within]], self.sites[a[within]]
        )
        cells = np.ix_(rows, within)
        products[cells] = np.where(neither[:, within], both, products[cells])
        across = neither & (self.sites[a] != self.sites[b])
        if isinstance(posterior, SiteIntegral) and across.any():
            people, pairs = across.nonzero()
            covariances = self._posterior_covariances(posterior, people, a[pairs], b[pairs])
            products[rows[people], pairs] += covariances
        return np.hstack([singles, products])

    def blocks(self, people: Ints) -> list[Ints]:
        """Runs of people whose margins and posteriors are small enough to hold at once."""
        size = max(2**21 // max(len(self.mean), self.n_sites * len(self.weights)), 256)
        return [people[start : start + size] for start in range(0, len(people), size)]

    def correlations(self, margins: Floats) -> Floats:
        """The correlations of answers that have these margins."""
        singles, products = np.split(margins, [len(self.owners)])
        ordinal, first = self.items.ordinal[self.owners], self.levels == 1
        means = np.bincount(self.owners, singles * np.where(ordinal, self.levels, first))
        squares = np.bincount(self.owners, singles * np.where(ordinal, self.levels**2, ~first))
        # An ordinal item's singles give the moments of its category numbers.
        centre, unit = self.centre * self.items.ordinal, self.unit**self.items.ordinal
        variances, means = (squares - means**2) / unit**2, (means - centre) / unit
        cov = np.zeros((len(means), len(means)))
        cov[self.pairs] = products - np.outer(means, means)[self.pairs]
        return correlations(cov + cov.T + np.diag(np.where(variances > 1e-12, variances, 0.0)))

    def jacobian(self) -> Floats:
        """Margins x free parameters."""
        items, likelihood = self.items, self.likelihood
        jacobian, by_row = (
            np.zeros((len(self.mean), len(self.moves))),
            likelihood.jacobian(self.moves),
        )
        for j, (answer, (involved, others)) in enumerate(
            zip(self.answers, self._involved, strict=True)
        ):
            rows = slice(items.first_row[j], items.first_row[j] + (items.n_categories[j] or 3))
            pulls = answer.deviations * (answer.chances * self.weights)
            if not items.ordinal[j]:  # its table rows multiply 1, y and y^2
                pulls = np.einsum("maq,raq->mrq", pulls, answer.raw ** np.arange(3)[:, None, None])
            d_table = likelihood.d_table[rows]
            by_single = np.matvec(d_table, pulls[:-1]).reshape(len(pulls) - 1, -1)
            d_mean = (d_table * pulls[-1, :, None]).reshape(-1, len(self.weights))
            by_local = np.vstack([by_single, self._partners[self.sites[j]][others] @ d_mean.T])
            jacobian[involved] += by_local @ by_row[rows].reshape(len(d_mean), -1)
        if self.n_sites > 1:
            (a, b), orders = self.pairs, _ORDERS[1:]
            places = self.sites[a] * self.n_sites + self.sites[b]
            powers = orders * likelihood.form.correlations.ravel()[places, None] ** (orders - 1)
            by_rho = np.vecdot(powers, self._coefficients[a, 1:] * self._coefficients[b, 1:])
            d_rho = self.moves[:, -(self.n_sites**2) :].T[places]
            jacobian[len(self.owners) :] += by_rho[:, None] * d_rho
        return jacobian

    def covariance(self) -> Floats:
        """Of one person's margins, had they answered everything."""
        a, b = self.pairs
        cov, products = np.zeros((len(self.mean),) * 2), np.arange(len(self.owners), len(self.mean))
        for answers, weights in self._joint_answers():
            single_means, means = _stacked_means(answers)
            between = np.vstack([single_means, means[a] * means[b]])
            between -= self.mean[:, None]
            between *= np.sqrt(weights)
            cov += between @ between.T
            variances = np.empty_like(means)
            for j, (answer, (involved, others)) in enumerate(
                zip(answers, self._involved, strict=True)
            ):
                singles, centred = answer.deviations[:-1], answer.deviations[-1]
                with_answer = (answer.deviations * (answer.chances * centred)).sum(axis=1)
                variances[j], partners, k = with_answer[-1], means[others], len(singles)
                block = np.empty((len(involved),) * 2)
                weighted = (singles * (answer.chances * weights)).reshape(k, -1)
                block[:k, :k] = weighted @ singles.reshape(k, -1).T
                block[:k, k:] = with_answer[:-1] * weights @ partners.T
                block[k:, :k] = block[:k, k:].T
                block[k:, k:] = partners * (variances[j] * weights) @ partners.T
                cov[involved[:, None], involved] += block
            cov[products, products] += (variances * weights @ variances.T)[self.pairs]
        return cov

    @cached_property
    def _involved(self) -> list[tuple[Ints, Ints]]:
        """For each item, the margins that it is part of, and the other items in their order."""
        items = np.arange(len(self.centre))
        return [
            (np.flatnonzero((self.first == j) | (self.second == j)), items[items != j])
            for j in items
        ]

    @cached_property
    def _hermite(self) -> Floats:
        """Orders x nodes, orthonormal."""
        orders = _ORDERS[:, None]
        return eval_hermitenorm(orders, self.likelihood.grid.nodes) / np.sqrt(factorial(orders))

    @cached_property
    def _coefficients(self) -> Floats:
        return self.means * self.weights @ self._hermite.T

    @cached_property
    def _partners(self) -> list[Floats]:
        """By site, items x nodes: each item's mean given that site alone."""
        if self.n_sites == 1:
            return [self.means]
        given = (
            self._coefficients * rho[self.sites, None] ** _ORDERS @ self._hermite
            for rho in self.likelihood.form.correlations
        )
        return [np.where((self.sites == s)[:, None], self.means, g) for s, g in enumerate(given)]

    def _joint_answers(self) -> Iterator[tuple[list[_Answer], Floats]]:
        """Runs of nodes in all the sites at once, with their weights: the grid, or Sobol's."""
        if self.n_sites == 1:
            yield self.answers, self.weights
            return
        from scipy.stats.qmc import Sobol

        form = self.likelihood.form
        variances, axes = np.linalg.eigh(form.correlations)
        axes *= np.sign(np.sum(axes**3, axis=0) + 1e-12)  # so that the sites' order does not matter
        root = (axes * np.sqrt(variances.clip(0)))[:, variances > 1e-9][:, ::-1]
        n_runs = 2 ** min(root.shape[1] // _DIMENSIONS_PER_RUN, 2)
        sobol = Sobol(root.shape[1], rng=0)
        for uniform in np.split(sobol.random(n_runs * _NODES_AT_ONCE), n_runs):
            predictor = form.slopes * (root @ ndtri(uniform.clip(1e-9).T))[self.sites]
            logp = Cells.table(self.items, predictor, form.pool).logp
            yield self._answers(logp), np.full(_NODES_AT_ONCE, 1 / (n_runs * _NODES_AT_ONCE))

    def _posterior_covariances(
        self, posterior: SiteIntegral, people: Ints, a: Ints, b: Ints
    ) -> Floats:
        """Of these people's items a and b: Mehler's again, in each posterior's own polynomials."""
        nodes, shares, cov = self.likelihood.grid.nodes[0], posterior.shares, posterior.site_cov
        u, v = self.sites[a], self.sites[b]
        rho = cov[people, u, v] / np.sqrt(cov[people, u, u] * cov[people, v, v])
        covariances, polynomials = np.zeros(len(people)), [np.ones_like(shares)]
        for order in range(1, _POSTERIOR_TERMS + 1):
            polynomial = nodes * polynomials[-1]
            for lower in polynomials[-2:]:
                polynomial -= np.vecdot(shares * lower, polynomial)[..., None] * lower
            polynomial /= np.sqrt(np.vecdot(shares, polynomial**2).clip(1e-12))[..., None]
            polynomials.append(polynomial)
            coefficients = _averaged(shares * polynomial, self.means, self.sites)
            covariances += rho**order * coefficients[people, a] * coefficients[people, b]
        return covariances

    def _singles(self, values: Floats) -> Floats:
        """People x singles."""
        answers = values[:, self.owners]
        if self.items.all_ordinal:
            return (answers == self.levels) * 1.0
        z = (answers - self.centre[self.owners]) / self.unit[self.owners]
        numeric = np.where(self.levels == 1, z, z * z)
        return np.where(self.items.ordinal[self.owners], answers == self.levels, numeric)

    def _answers(self, logp: Floats) -> list[_Answer]:
        answers = []
        for j, (first, k) in enumerate(
            zip(self.items.first_row, self.items.n_categories, strict=True)
        ):
            if k:
                raw, chances = np.arange(k, dtype=float)[:, None], np.exp(logp[first : first + k])
            else:
                variance = -0.5 / logp[first + 2]
                raw, chances = logp[first + 1] * variance + _POINTS * np.sqrt(variance), _CHANCES
            z = (raw - self.centre[j]) / self.unit[j]
            margins = np.concatenate([np.eye(k)[1:, :, None] if k else [z, z * z], [z]])
            means = (margins * chances).sum(axis=1)
            answers.append(_Answer(raw, chances, margins - means[:, None], means))
        return answers


def _stacked_means(answers: list[_Answer]) -> tuple[Floats, Floats]:
    """The singles' means and the items' means, each by node."""
    return np.vstack([a.means[:-1] for a in answers]), np.array([a.means[-1] for a in answers])


def _averaged(shares: Floats, functions: Floats, sites: Ints) -> Floats:
    """People x functions: the posterior means of functions that each depend on one site."""
    averages = np.empty((shares.shape[1], len(functions)))
    for site in np.unique(sites):
        averages[:, sites == site] = shares[site] @ functions[sites == site].T
    return averages
