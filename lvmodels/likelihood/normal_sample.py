"""The multivariate normal likelihood of incomplete rows, for any mean and covariance.

People who share their gaps with more others than there are items are summed up in their moments.
The rest are taken one by one, which keeps memory as small as the answers.
"""

from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask, kernel
from lvmodels.data.responses import missing_patterns
from lvmodels.likelihood.gaps import Precision
from lvmodels.likelihood.gaussian import invert
from lvmodels.linalg import flat_variables

_SINGULAR = 1e-9  # an eigenvalue of a correlation matrix
_STILL_CLIMBING = 1e-3  # about what one more step of EM would gain


class NormalSample:
    """Some people's answers, by missing pattern."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        self.values, self.weights, self.size = values, weights, weights.sum()
        self.patterns, members = missing_patterns(~np.isnan(values))
        self.is_complete = len(members) == 1 and bool(self.patterns.all())
        #: The people, pattern by pattern, and where each pattern starts among them.
        self.order, self.starts = members[0], np.array([0, len(values)])
        self._common, self.rare = self.patterns, None
        if not self.is_complete:
            counts = np.array([len(rows) for rows in members])
            self.order, self.starts = np.concatenate(members), np.append(0, counts.cumsum())
            is_common = counts > values.shape[1]
            self._common = self.patterns[is_common]
            members = [members[s] for s in np.flatnonzero(is_common)]
            if len(people := self.order[np.repeat(~is_common, counts)]):
                self.rare = values[people], weights[people]
        place = np.full(len(values), -1)
        for s, rows in enumerate(members):
            place[rows] = s
        self._sizes, self._means, self._covs = _moments(values, weights, place, len(members))

    @cached_property
    def together(self) -> Mask:
        """Which pairs of items somebody answered together."""
        return self.patterns.T.astype(float) @ self.patterns > 0

    @cached_property
    def independent(self) -> Gaussian:
        """The best fit with no covariances."""
        if self.is_complete:
            return Gaussian(self, self._means[0], np.diag(self._covs[0].diagonal()))
        counts = np.maximum(self.weights @ ~np.isnan(self.values), 1e-300)
        mean = self.weights @ np.nan_to_num(self.values) / counts
        variances = self.weights @ np.nan_to_num(self.values - mean) ** 2 / counts
        return Gaussian(self, mean, np.diag(np.where(self.together.diagonal(), variances, 1.0)))

    @cached_property
    def saturated(self) -> Gaussian:
        """The best fit of all, by EM, whose step is the gradient scaled by the covariance.

        Where gaps leave the likelihood without a maximum, the search ends at a singular matrix.
        """
        if self.is_complete:
            return Gaussian(self, self._means[0], self._covs[0])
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

    def of_common(self, mean: Floats, cov: Floats) -> tuple[float, Floats, Floats]:
        """The log-likelihood and its gradients, for all but the `rare` answers and weights."""
        return _likelihood(self._common, self._sizes, self._means, self._covs, mean, cov)


class Gaussian:
    """A sample's log-likelihood, with its gradient `by_mean` and `by_cov`."""

    def __init__(self, sample: NormalSample, mean: Floats, cov: Floats) -> None:
        self.sample, self.mean, self.cov = sample, mean, cov
        self.value, self.by_mean, self.by_cov = sample.of_common(mean, cov)
        if sample.rare:
            values, weights = sample.rare
            loglik, pulls, precisions = self.precision.of_people(values - mean, weights)
            self.value += float(weights @ loglik)
            self.by_mean += weights @ pulls
            self.by_cov += (pulls.T * weights @ pulls - precisions) / 2
            self.by_cov *= sample.together  # exactly, since those pairs are not informed

    @cached_property
    def precision(self) -> Precision:
        """Of all items, and so of any that someone answered."""
        return Precision(self.cov)

    @cached_property
    def pulls(self) -> Floats:
        """People x items: each person's gradient in the means, unweighted."""
        sample, deviations = self.sample, self.sample.values - self.mean
        if sample.is_complete:
            return deviations @ self.precision.whole
        pulls = np.empty_like(deviations)
        pulls[sample.order] = self.precision.of_people(deviations[sample.order], sample.weights)[1]
        return pulls


@kernel
def _moments(
    values: Floats, weights: Floats, pattern_of: Ints, n_patterns: int
) -> tuple[Floats, Floats, Floats]:
    """Each pattern's weight, mean and covariance, by Welford's updates. -1 is no pattern."""
    n, p = values.shape
    sizes, deviation = np.zeros(n_patterns), np.empty(p)
    means, covs = np.zeros((n_patterns, p)), np.zeros((n_patterns, p, p))
    for i in range(n):
        s = pattern_of[i]
        if s < 0:
            continue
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
def _likelihood(
    patterns: Mask, sizes: Floats, means: Floats, covs: Floats, mean: Floats, cov: Floats
) -> tuple[float, Floats, Floats]:
    n_patterns, p = patterns.shape
    k, by_mean, by_cov = np.empty((p, p)), np.zeros(p), np.zeros((p, p))
    scatter, half, value = np.empty((p, p)), np.empty((p, p)), 0.0
    for s in range(n_patterns):
        constant = invert(cov, patterns[s], k)
        if constant == -np.inf:
            return constant, by_mean, by_cov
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
    return value, by_mean, by_cov
