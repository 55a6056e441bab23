"""The normal log-likelihood of a model at one parameter vector, with its derivatives."""

from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.responses import Responses
from lvmodels.estimation.base import Point
from lvmodels.graphs import compiled
from lvmodels.likelihood.normal_sample import Gaussian, NormalSample
from lvmodels.spec.layout import Layout
from lvmodels.spec.path_moments import JointMoments
from lvmodels.spec.paths import PathLayout

_DIFFERENCE = 1e-4  # in standard errors

#: A group's fit, and how its mean and covariance move with the group's free parameters.
type Part = tuple[Gaussian, Floats, Floats]


class NormalPoint(Point):
    """The log-likelihood, summed over groups."""

    def __init__(
        self,
        responses: Responses,
        samples: dict[int, NormalSample],
        layout: Layout,
        theta: Floats,
        is_robust: bool,
    ) -> None:
        self.is_robust = is_robust
        self.responses, self.layout, self.theta = responses, layout, theta
        self.value, self.gradient = 0.0, np.zeros(layout.n_free)
        self.fits: dict[int, Gaussian] = {}
        self._moves: dict[int, tuple[Floats, Floats]] = {}
        for g, sample in samples.items():
            self.fits[g], gradient = self._evaluate(g, sample)
            self.value += self.fits[g].value
            self.gradient[layout.placements[g].columns] += gradient

    @cached_property
    def parts(self) -> dict[int, Part]:
        """By group."""
        return {g: (fit, *self._moved(g)) for g, fit in self.fits.items()}

    def search_information(self) -> Floats:
        return self._complete_information

    def expected_information(self) -> Floats:
        if self.responses.is_complete:
            return self._complete_information
        parts = self.parts.items()
        return self.total(
            {g: fit.information(dm, dc, observed=False) for g, (fit, dm, dc) in parts}
        )

    def information(self) -> Floats:
        if self.responses.is_complete and not self.is_robust:
            return self._complete_information
        return self._observed_information

    @cached_property
    def _observed_information(self) -> Floats:
        by_group = {}
        for g, (fit, d_mean, d_cov) in self.parts.items():
            by_group[g] = fit.information(d_mean, d_cov, observed=True) - self._curvature(g)
        return self.total(by_group)

    def contributions(self) -> Floats:
        by_group = {g: fit.contributions(*moves) for g, (fit, *moves) in self.parts.items()}
        return self.stacked(by_group, self.responses)

    def _evaluate(self, group: int, sample: NormalSample) -> tuple[Gaussian, Floats]:
        """A group's fit and gradient."""
        mean, cov, d_mean, d_cov = compiled.implied_moments.linearised(
            self.layout.matrices(self.theta, group), self.layout.directions[group]
        )
        fit = Gaussian(sample, np.ascontiguousarray(mean), np.ascontiguousarray(cov))
        self._moves[group] = d_mean, np.ascontiguousarray(d_cov)
        return fit, fit.gradient(d_mean, d_cov)

    def _moved(self, group: int) -> tuple[Floats, Floats]:
        return self._moves[group]

    def _curvature(self, group: int) -> Floats:
        """What the moments' own bending adds to the Hessian."""
        fit = self.fits[group]
        arguments = self.layout.matrices(self.theta, group), self.layout.directions[group]
        return compiled.implied_moments.curvature(*arguments, (fit.by_mean, fit.by_cov))

    @cached_property
    def _complete_information(self) -> Floats:
        return self.total({g: f.complete_information(*d) for g, (f, *d) in self.parts.items()})


class PathPoint(NormalPoint):
    """The same with regressions. Most steps need only the gradient, and so skip the Jacobian."""

    layout: PathLayout

    def _evaluate(self, group: int, sample: NormalSample) -> tuple[Gaussian, Floats]:
        moments = JointMoments(self.layout, self.theta, group)
        fit = Gaussian(sample, moments.mean, moments.cov)
        return fit, moments.gradient(fit.by_mean, fit.by_cov)

    def _moved(self, group: int) -> tuple[Floats, Floats]:
        return JointMoments(self.layout, self.theta, group).moves()

    def _curvature(self, group: int) -> Floats:
        fit, columns = self.fits[group], self.layout.placements[group].columns
        steps = _DIFFERENCE / np.sqrt(self._complete_information.diagonal().clip(1e-12))[columns]
        gradients = np.empty((1 + len(columns), len(columns)))
        for row, column, step in zip(gradients, (0, *columns), (0.0, *steps), strict=True):
            theta = self.theta.copy()
            theta[column] += step
            row[:] = JointMoments(self.layout, theta, group).gradient(fit.by_mean, fit.by_cov)
        curvature = (gradients[1:] - gradients[0]) / steps[:, None]
        return (curvature + curvature.T) / 2
