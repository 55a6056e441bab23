"""The normal log-likelihood of a model at one parameter vector, with its derivatives."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats
from lvmodels.data.responses import Responses
from lvmodels.estimation.base import Point
from lvmodels.estimation.blocks import Blocks
from lvmodels.likelihood import normal_derivatives as derivatives
from lvmodels.likelihood.normal_sample import Gaussian, NormalSample
from lvmodels.spec.layout import Layout
from lvmodels.spec.moves import ModelMoments, Moves


class Part(NamedTuple):
    """A group's fit, and how its mean and covariance move with the group's free parameters."""

    fit: Gaussian
    moves: Moves
    moments: ModelMoments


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
        self.parts: dict[int, Part] = {}
        for g, sample in samples.items():
            moments = ModelMoments(layout, layout.matrices(theta, g))
            fit, moves = Gaussian(sample, moments.mean, moments.cov), moments.of_free(g)
            self.parts[g] = Part(fit, moves, moments)
            self.value += fit.value
            self.gradient[layout.placements[g].columns] += derivatives.gradient(fit, moves)

    def search_information(self) -> Floats:
        return self.total(self._complete_information)

    def expected_blocks(self) -> Blocks:
        return self.by_parameter(self._expected_information)

    def information(self) -> Floats:
        if self.responses.is_complete and not self.is_robust:
            return self.search_information()
        return self.total(self._observed_information)

    def contribution_blocks(self) -> Blocks:
        by_group = {g: derivatives.contributions(p.fit, p.moves) for g, p in self.parts.items()}
        return self.by_person(by_group, self.responses)

    @cached_property
    def _complete_information(self) -> dict[int, Floats]:
        return {g: derivatives.complete_information(p.fit, p.moves) for g, p in self.parts.items()}

    @cached_property
    def _expected_information(self) -> dict[int, Floats]:
        if self.responses.is_complete:
            return self._complete_information
        parts = self.parts.items()
        return {g: derivatives.information(p.fit, p.moves, observed=False) for g, p in parts}

    @cached_property
    def _observed_information(self) -> dict[int, Floats]:
        return {
            g: derivatives.information(fit, moves, observed=True)
            - derivatives.curvature(fit, moves, moments.bending(g))
            for g, (fit, moves, moments) in self.parts.items()
        }
