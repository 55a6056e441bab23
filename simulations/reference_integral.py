"""Graded items' likelihoods by adaptive importance sampling, with none of the core's code."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from lvmodels.arrays import Floats

_WIDENING = 1.15  # of the proposal, whose tails must cover a skewed posterior's
_SHORT_STEPS, _NEWTON_STEPS = 6, 4  # full steps from afar overshoot in a logistic's straight tails
_ADAPTING_POINTS = 512


class Link(NamedTuple):
    """A symmetric residual's distribution function, density, and minus its log density's slope."""

    cdf: Callable[[Floats], Floats]
    pdf: Callable[[Floats], Floats]
    decay: Callable[[Floats], Floats]

    def between(self, a: Floats, b: Floats) -> Floats:
        """The probability of (a, b), taken in the tail where it does not cancel."""
        side = np.where(a > 0, -1.0, 1.0)
        return side * (self.cdf(side * b) - self.cdf(side * a))


PROBIT = Link(special.ndtr, lambda x: np.exp(-x * x / 2) / np.sqrt(2 * np.pi), lambda x: x)
LOGIT = Link(special.expit, lambda x: 0.25 / np.cosh(x / 2) ** 2, lambda x: np.tanh(x / 2))


class Graded(NamedTuple):
    """Graded items with unit residuals, on first-order factors with mean 0."""

    loadings: Floats  # items x factors
    factor_cov: Floats
    thresholds: Floats  # items x cuts
    link: Link

    @classmethod
    def of(cls, parameters: pd.DataFrame, items: list[str], link: Link) -> Graded:
        """From a fit's table."""

        def matrix(op: str) -> pd.DataFrame:
            rows = parameters[parameters["op"] == op]
            return rows.pivot(index="lhs", columns="rhs", values="est")

        loadings = matrix("=~").T.loc[items].fillna(0)
        half = matrix("~~").loc[loadings.columns, loadings.columns]
        cov, cuts = half.fillna(half.T).fillna(0), matrix("|").loc[items].fillna(np.inf)
        return cls(loadings.to_numpy(), cov.to_numpy(), np.sort(cuts), link)

    def loglik(self, answers: pd.DataFrame, n_points: int, rng: np.random.Generator) -> Floats:
        """Each row's log-likelihood, on Sobol points. `answers` count their categories from 0."""
        slopes = self.loadings @ np.linalg.cholesky(self.factor_cov)
        bounds = np.pad(self.thresholds, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        bounds = bounds.clip(-60, 60)
        points, loglik = (
            special.ndtri(stats.qmc.Sobol(slopes.shape[1], rng=rng).random(n_points)),
            [],
        )
        for row in answers.to_numpy(float):
            items = np.flatnonzero(~np.isnan(row))
            category = row[items].astype(int)
            lower, upper = bounds[items, category], bounds[items, category + 1]
            loglik.append(_integral(points, self.link, slopes[items], lower, upper))
        return np.array(loglik)


def _integral(points: Floats, link: Link, slopes: Floats, lower: Floats, upper: Floats) -> float:
    def sample(mean: Floats, cov: Floats, points: Floats) -> tuple[Floats, Floats]:
        root = _WIDENING * np.linalg.cholesky(cov)
        factors = mean + points @ root.T
        predictors = factors @ slopes.T
        with np.errstate(divide="ignore"):
            given = np.log(link.between(lower - predictors, upper - predictors)).sum(axis=1)
        ratio = (np.vecdot(points, points) - np.vecdot(factors, factors)) / 2
        return factors, given + ratio + np.log(root.diagonal()).sum()

    factors, log_weights = sample(*_laplace(link, slopes, lower, upper), points[:_ADAPTING_POINTS])
    weights = special.softmax(log_weights)
    mean, cov = weights @ factors, np.atleast_2d(np.cov(factors.T, aweights=weights))
    return special.logsumexp(sample(mean, cov, points)[1]) - np.log(len(points))


def _laplace(link: Link, slopes: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """The posterior's mode, and the inverse of its curvature there."""
    mode = np.zeros(slopes.shape[1])
    for step in range(_NEWTON_STEPS + _SHORT_STEPS):
        a, b = lower - slopes @ mode, upper - slopes @ mode
        at_a, at_b = link.pdf(np.array([a, b])) / link.between(a, b)
        curvature = (at_a - at_b) ** 2 + link.decay(b) * at_b - link.decay(a) * at_a
        cov = np.linalg.inv(np.eye(len(mode)) + slopes.T * curvature @ slopes)
        mode += cov @ ((at_a - at_b) @ slopes - mode) * (0.4 if step < _SHORT_STEPS else 1)
    return mode, cov
