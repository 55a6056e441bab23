"""The multivariate normal likelihood of incomplete rows, for any mean and covariance.

It knows no model: derivatives arrive as how the mean and covariance move with each parameter.
"""

from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints, kernel
from lvmodels.data.responses import missing_patterns
from lvmodels.likelihood.gaussian import invert
from lvmodels.linalg import flat_variables

_BLOCK = 2**21  # entries of people x item pairs held at once
_SINGULAR = 1e-9  # an eigenvalue of a correlation matrix
_STILL_CLIMBING = 1e-3  # about what one more step of EM would gain


class NormalSample:
    """Each missing pattern's weight, mean and covariance, with zeros for unanswered items."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        self.values, self.weights = values, weights
        self.patterns, members = missing_patterns(~np.isnan(values))
        self.is_complete = len(members) == 1 and bool(self.patterns.all())
        self.pattern_of = np.zeros(len(values), np.uint32)
        for s, rows in enumerate(members[1:], 1):
            self.pattern_of[rows] = s
        self.sizes, self.means, self.covs = _moments(values, weights, self.pattern_of, len(members))
        self.size = self.sizes.sum()

    @cached_property
    def together(self) -> np.ndarray:
        """Which pairs of items somebody answered together."""
        return self.patterns.T.astype(float) @ self.patterns > 0

    @cached_property
    def independent(self) -> Gaussian:
        """The best fit with no covariances."""
        counts = np.maximum(self.sizes @ self.patterns, 1e-300)
        mean = self.sizes @ self.means / counts
        squares = np.einsum("sii->si", self.covs) + (self.means - mean) ** 2 * self.patterns
        variances = np.where(self.together.diagonal(), self.sizes @ squares / counts, 1.0)
        return Gaussian(self, mean, np.diag(variances))

    @cached_property
    def saturated(self) -> Gaussian:
        """The best fit of all, by EM, whose step is the gradient scaled by the covariance.

        Where gaps leave the likelihood without a maximum, the search ends at a singular matrix.
        """
        if self.is_complete:
            return Gaussian(self, self.means[0], self.covs[0])
        fit = self.independent
        for _ in range(5000):
            shift = fit.cov @ fit.by_mean / self.size
            cov = fit.cov + 2 * fit.cov @ fit.by_cov @ fit.cov / self.size - np.outer(shift, shift)
            better = Gaussian(self, fit.mean + shift, (cov + cov.T) / 2)
            if not better.value > fit.value + 1e-7:
                break
            fit = better
        return fit

    @cached_property
    def has_maximum(self) -> bool:
        """Whether `saturated` is a proper maximum, rather than on the way to a singular matrix."""
        fit = self.saturated
        if not np.isfinite(fit.value) or flat_variables(fit.cov, _SINGULAR).any():
            return False
        pull = fit.cov @ fit.by_cov
        return 2 * np.vdot(pull, pull.T) / self.size < _STILL_CLIMBING


class Gaussian:
    """A sample's log-likelihood, with its gradient `by_mean` and `by_cov`."""

    def __init__(self, sample: NormalSample, mean: Floats, cov: Floats) -> None:
        self.sample, self.mean, self.cov = sample, mean, cov
        self.value, self.precisions, self.by_mean, self.by_cov = _likelihood(
            sample.patterns, sample.sizes, sample.means, sample.covs, mean, cov
        )

    def gradient(self, d_mean: Floats, d_cov: Floats) -> Floats:
        """The chain rule; the first axis of `d_mean` and `d_cov` is the parameter."""
        return d_mean @ self.by_mean + d_cov.reshape(len(d_cov), -1) @ self.by_cov.ravel()

    def complete_information(self, d_mean: Floats, d_cov: Floats) -> Floats:
        """The expected information if nothing were missing."""
        precision = self.precisions[0] if self.sample.is_complete else np.linalg.inv(self.cov)
        return self.sample.size * _information(d_mean, d_cov, precision)

    def information(self, d_mean: Floats, d_cov: Floats, observed: bool) -> Floats:
        """Summed over missing patterns, taking the moments as linear in the parameters."""
        sample, precisions, n = self.sample, self.precisions, len(d_mean)
        weighted, flat = precisions * sample.sizes[:, None, None], d_cov.reshape(n, -1)
        total, spreads = d_mean @ weighted.sum(axis=0) @ d_mean.T, precisions / 2
        if observed:
            pulls = np.matvec(precisions, sample.means - self.mean)
            spreads = precisions @ sample.covs @ precisions - spreads
            spreads += pulls[:, :, None] * pulls[:, None]
            by_both = weighted.reshape(len(pulls), -1).T @ pulls
            cross = d_mean @ by_both.reshape(len(self.mean), -1) @ flat.T
            total += cross + cross.T
        return total + summed_products(weighted, d_cov, spreads).reshape(n, -1) @ flat.T

    def contributions(self, d_mean: Floats, d_cov: Floats) -> Floats:
        """People x parameters, weighted."""
        sample = self.sample
        moves = np.concatenate([d_mean.T, _packed(d_cov)])
        gradients, size = np.empty((len(sample.values), len(d_mean))), max(_BLOCK // len(moves), 1)
        for start in range(0, len(gradients), size):
            rows = slice(start, start + size)
            people = sample.values[rows], sample.weights[rows], sample.pattern_of[rows]
            np.matmul(_pulls(*people, self.mean, self.precisions), moves, out=gradients[rows])
        return gradients


def summed_products(lefts: Floats, middles: Floats, rights: Floats) -> Floats:
    """For each middle matrix, the sum over patterns of left @ middle @ right."""
    n, p, _ = middles.shape
    products = np.zeros((n, p, p))
    if 2 * len(lefts) * n <= p * (len(lefts) + n):
        for left, right in zip(lefts, rights, strict=True):
            products += left @ middles @ right
        return products
    # With many patterns it is cheaper to sum over them first, for a row at a time.
    for row in range(p):
        summed = lefts[:, row].T @ rights.reshape(len(rights), -1)
        products[:, row] = middles.reshape(n, -1) @ summed.reshape(-1, p)
    return products


def _information(d_mean: Floats, d_cov: Floats, precision: Floats) -> Floats:
    """What one person is expected to give."""
    n, p = d_mean.shape
    left = d_cov.reshape(-1, p) @ precision
    by_cov = left.reshape(n, -1) @ left.reshape(n, p, p).mT.reshape(n, -1).T
    return d_mean @ precision @ d_mean.T + by_cov / 2


@kernel
def _moments(
    values: Floats, weights: Floats, pattern_of: Ints, n_patterns: int
) -> tuple[Floats, Floats, Floats]:
    """Each pattern's weight, mean and covariance, by Welford's updates."""
    n, p = values.shape
    sizes, deviation = np.zeros(n_patterns), np.empty(p)
    means, covs = np.zeros((n_patterns, p)), np.zeros((n_patterns, p, p))
    for i in range(n):
        s = pattern_of[i]
        sizes[s] += weights[i]
        share = weights[i] / sizes[s]
        for a in range(p):
            deviation[a] = 0.0 if np.isnan(values[i, a]) else values[i, a] - means[s, a]
            means[s, a] += share * deviation[a]
        for a in range(p):
            for b in range(p):
                covs[s, a, b] = (1 - share) * (covs[s, a, b] + share * deviation[a] * deviation[b])
    return sizes, means, covs


@kernel
def _packed(d_cov: Floats) -> Floats:
    """Item pairs x parameters: what multiplies each product of `_pulls`."""
    n, p, _ = d_cov.shape
    packed = np.empty((p * (p + 1) // 2, n))
    for a in range(p):
        for b in range(a + 1):
            for k in range(n):
                packed[a * (a + 1) // 2 + b, k] = d_cov[k, a, b] * (0.5 if a == b else 1.0)
    return packed


@kernel
def _pulls(
    values: Floats, weights: Floats, pattern_of: Ints, mean: Floats, precisions: Floats
) -> Floats:
    """Each person's gradient in the means, then twice that in the covariances' lower triangle."""
    n, p = values.shape
    pulls, deviation, pulled = np.empty((n, p + p * (p + 1) // 2)), np.empty(p), np.empty(p)
    for i in range(n):
        for a in range(p):
            deviation[a] = 0.0 if np.isnan(values[i, a]) else values[i, a] - mean[a]
        at = np.uint64(p)
        for a in range(p):
            pull = 0.0
            for b in range(p):
                pull += precisions[pattern_of[i], a, b] * deviation[b]
            pulled[a], pulls[i, a] = pull, weights[i] * pull
            for b in range(a + 1):
                pulls[i, at] = weights[i] * (pull * pulled[b] - precisions[pattern_of[i], a, b])
                at += np.uint64(1)
    return pulls


@kernel
def _likelihood(
    patterns: np.ndarray, sizes: Floats, means: Floats, covs: Floats, mean: Floats, cov: Floats
) -> tuple[float, Floats, Floats, Floats]:
    n_patterns, p = patterns.shape
    precisions, by_mean, by_cov = np.zeros((n_patterns, p, p)), np.zeros(p), np.zeros((p, p))
    scatter, half, value = np.empty((p, p)), np.empty((p, p)), 0.0
    for s in range(n_patterns):
        k = precisions[s]
        constant = invert(cov, patterns[s], k)
        if constant == -np.inf:
            return constant, precisions, by_mean, by_cov
        value += sizes[s] * constant
        for a in range(p):
            for b in range(p):
                scatter[a, b] = covs[s, a, b] + (means[s, a] - mean[a]) * (means[s, b] - mean[b])
        for a in range(p):
            for b in range(p):
                by_mean[a] += sizes[s] * k[a, b] * (means[s, b] - mean[b])
                total = 0.0
                for c in range(p):
                    total += k[a, c] * scatter[b, c]
                half[a, b] = total
            value -= 0.5 * sizes[s] * half[a, a]
        for a in range(p):
            for b in range(p):
                total = -k[a, b]
                for c in range(p):
                    total += half[a, c] * k[b, c]
                by_cov[a, b] += 0.5 * sizes[s] * total
    return value, precisions, by_mean, by_cov
