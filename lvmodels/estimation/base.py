"""What every estimator provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from lvmodels.arrays import Floats
from lvmodels.data.responses import Responses
from lvmodels.estimation.blocks import Block, Blocks
from lvmodels.estimation.defects import collinear_factors
from lvmodels.estimation.obstacles import singular_answers, thin_design
from lvmodels.linalg import flat_variables, inverse
from lvmodels.spec.layout import Layout


@dataclass(frozen=True)
class ChiSquare:
    """A test of exact fit. `statistic` is `unscaled / scaling + shift`; `n` is what RMSEA uses.

    An `obstacle` says why the sample allows no valid test. All that follows from one is then NaN.
    """

    name: str
    unscaled: float
    df: int
    n: float
    n_groups: int
    scaling: float = 1.0
    shift: float = 0.0
    obstacle: str = ""

    def withheld(self, obstacle: str) -> ChiSquare:
        """No test, for this reason."""
        return replace(self, unscaled=np.nan, scaling=np.nan, shift=np.nan, obstacle=obstacle)

    @property
    def statistic(self) -> float:
        """The statistic to refer to chi-square."""
        if self.obstacle:
            return np.nan
        return max(self.unscaled / self.scaling + self.shift, 0.0) if self.df > 0 else 0.0

    @property
    def pvalue(self) -> float:
        """NaN without degrees of freedom."""
        return float(special.chdtrc(self.df, self.statistic)) if self.df > 0 else np.nan

    @property
    def rmsea(self) -> float:
        """NaN without degrees of freedom, so that such a model passes no cutoff."""
        return self._as_rmsea(self.statistic - self.df)

    def rmsea_bound(self, probability: float) -> float:
        """The RMSEA that puts the statistic at this quantile: .95 gives the lower 90% bound."""
        if self.df <= 0 or special.chdtr(self.df, self.statistic) <= probability:
            return self._as_rmsea(0.0)
        return self._as_rmsea(special.chndtrinc(self.statistic, self.df, probability))

    def _as_rmsea(self, noncentrality: float) -> float:
        if self.df <= 0 or self.obstacle:
            return np.nan
        return float(np.sqrt(max(noncentrality, 0.0) * self.n_groups / (self.df * self.n)))


class Point(ABC):
    """An estimator's objective, on the scale of a log-likelihood, at one parameter vector.

    `value` is minus infinity where the parameters imply no distribution.
    """

    layout: Layout
    theta: Floats
    value: float
    gradient: Floats

    @abstractmethod
    def search_information(self) -> Floats:
        """Nearly minus the Hessian: good enough to step by, and cheap."""

    def renewed_information(self) -> Floats:
        """The same for a search that has turned out slow, and so can afford a better one."""
        return self.search_information()

    @property
    def patience(self) -> int:
        """The steps that a slow search takes before renewing, if that is dear and helps little."""
        return 0

    @abstractmethod
    def expected_blocks(self) -> Blocks:
        """A positive semi-definite information, singular exactly where identification fails."""

    def expected_information(self) -> Floats:
        """The same as one matrix."""
        return self.expected_blocks().dense()

    @abstractmethod
    def information(self) -> Floats:
        """The information that standard errors use."""

    def regular_information(self) -> Floats:
        """The same, or the expected one at a boundary, where the curvature means nothing."""
        groups = self.layout.all_matrices(self.theta)
        if any(collinear_factors(self.layout, m) for m in groups):
            return self.expected_information()
        return self.information()

    @abstractmethod
    def contribution_blocks(self) -> Blocks:
        """People x free parameters: each person's weighted share of the gradient."""

    def contributions(self) -> Floats:
        """The same as one matrix."""
        return self.contribution_blocks().dense()

    @property
    def runaway(self) -> bool:
        """Whether a loading is heading for infinity, so that searching on is pointless."""
        return False

    def total(self, by_group: dict[int, Floats]) -> Floats:
        """The sum of matrices that each cover one group's free parameters."""
        return by_group[0] if self.layout.n_groups == 1 else self.by_parameter(by_group).dense()

    def by_parameter(self, by_group: dict[int, Floats]) -> Blocks:
        """The same, still in blocks."""
        columns = {g: self.layout.placements[g].columns for g in by_group}
        parts = [Block(columns[g], columns[g], matrix) for g, matrix in by_group.items()]
        return Blocks((self.layout.n_free, self.layout.n_free), parts)

    def by_person(self, by_group: dict[int, Floats], responses: Responses) -> Blocks:
        """Each group's contributions, in its people's rows and its parameters' columns."""
        rows, placements = responses.group_rows, self.layout.placements
        parts = [Block(rows[g], placements[g].columns, matrix) for g, matrix in by_group.items()]
        return Blocks((len(responses), self.layout.n_free), parts)


class Estimator(ABC):
    """A sample, prepared for one way of fitting models to it."""

    description: str
    #: Whether the test of fit rests on each group's own sample covariances.
    fits_sample_moments = False

    def __init__(self, layout: Layout, responses: Responses) -> None:
        self.responses = responses

    @cached_property
    def is_robust(self) -> bool:
        """Whether errors and tests rest on the contributions' spread, as any design needs."""
        return self.responses.is_complex

    def coarsen(self) -> None:  # noqa: B027
        """Allow approximations that cost far less accuracy than sampling does."""

    @abstractmethod
    def at(self, layout: Layout, theta: Floats) -> Point:
        """The objective and its gradient."""

    def widened(self, point: Point, layout: Layout) -> Point:
        """The same point under a layout that frees more of the model's parameters."""
        return self.at(layout, layout.project(point.layout.all_matrices(point.theta)))

    def refine(self, point: Point) -> bool:
        """Sharpen any approximation that is too coarse at this point; say whether one was."""
        return False

    def polish(self, point: Point) -> bool:
        """The same, once, for costly sharpening that only reported estimates need."""
        return False

    def become_exact(self, point: Point) -> bool:
        """Give up an approximation, if that can be afforded near this point; say whether it was."""
        return False

    @property
    def resolution(self) -> float:
        """The least gain in the objective that is worth searching for."""
        return 0.0

    def loglik(self, point: Point) -> float:
        """The log-likelihood of the sample; NaN if the estimator has none."""
        return point.value

    def covariance(self, point: Point) -> Floats:
        """The covariance of the estimates; NaN for those that the information leaves open."""
        information = point.regular_information()
        cov = self.sandwich(point, inverse(information))
        undetermined = flat_variables(information) | ~(cov.diagonal() > 0)
        cov[undetermined] = cov[:, undetermined] = np.nan
        return cov

    def sandwich(self, point: Point, bread: Floats) -> Floats:
        """The inverse information, made to allow for the design."""
        if not self.is_robust:
            return bread
        return between(bread, point.contribution_blocks().cluster_totals(self.responses))

    @cached_property
    def obstacle(self) -> str:
        """Why this sample allows no valid test, of fit or between fits; empty if it does."""
        responses = self.responses
        parts = responses.group_rows.values() if self.fits_sample_moments else [slice(None)]
        singular = (singular_answers(responses, rows) for rows in parts)
        where = "in one group, " * (len(parts) > 1)
        return next((where + why for why in singular if why), "") or thin_design(responses)

    @abstractmethod
    def test(self, point: Point) -> ChiSquare:
        """The test of exact fit."""

    @abstractmethod
    def baseline(self) -> ChiSquare:
        """The same test for independent items."""

    def for_indices(self, point: Point, test: ChiSquare, baseline: ChiSquare) -> list[ChiSquare]:
        """The statistics, of the model and its baseline, that RMSEA, CFI and TLI come from."""
        return [test, baseline]

    @abstractmethod
    def residuals(self, point: Point) -> tuple[dict[int, Floats], float]:
        """Each group's observed less implied correlations, and the SRMR."""


def between(bread: Floats, totals: Blocks) -> Floats:
    """The sandwich around the cross-product of independent units' contributions."""
    half = bread @ (totals.gram().compact() @ bread)
    return (half + half.T) / 2


def root_mean_square(residuals: dict[int, Floats], responses: Responses) -> float:
    """Each group's root mean square over its finite residuals, averaged by group size."""
    sizes = [responses.weights[responses.group_rows[g]].sum() for g in residuals]
    squares = [np.nanmean(np.square(group)) for group in residuals.values()]
    return float(np.average(np.sqrt(squares), weights=sizes))
