"""Normal-theory full-information maximum likelihood for numeric items."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.responses import Responses
from lvmodels.estimation.base import ChiSquare, Estimator, Point, root_mean_square
from lvmodels.estimation.blocks import Block, Blocks
from lvmodels.estimation.normal_point import NormalPoint
from lvmodels.estimation.obstacles import is_strained
from lvmodels.estimation.spread import Fitted, Shares, Spread
from lvmodels.likelihood import normal_derivatives as derivatives
from lvmodels.likelihood.normal_sample import Gaussian, NormalSample
from lvmodels.linalg import correlations, generalised_inverse, inverse, whitener
from lvmodels.spec.layout import Layout
from lvmodels.spec.moves import Moves

_MOST_MOMENTS = 5150  # those of 100 variables, whose information takes 200 MB a copy
_TOO_LARGE = (
    "with gaps, very uneven weights or few clusters, scaling the test of over 100 variables would "
    "take too much time and memory; test fewer items at a time"
)


class NormalML(Estimator):
    """As in lavaan, the information is expected for complete simple samples and else observed.

    Covariates join the items, with their moments fixed at the sample's. Their share of the
    likelihood is then a constant, and in tests those moments count as parameters.
    """

    description = "normal-theory ML"
    fits_sample_moments = True

    def __init__(self, layout: Layout, responses: Responses) -> None:
        super().__init__(layout, responses)
        values = responses.values
        if responses.covariates is not None:
            values = np.hstack([values, responses.covariates])
        #: Which variables are covariates.
        self.given = np.arange(values.shape[1]) >= responses.values.shape[1]
        self.samples = {
            g: NormalSample(values[rows], responses.weights[rows])
            for g, rows in responses.group_rows.items()
        }

    def at(self, layout: Layout, theta: Floats) -> NormalPoint:
        return NormalPoint(self.responses, self.samples, layout, theta, self.is_robust)

    def loglik(self, point: Point) -> float:
        return point.value - sum(fit.value for fit in self._covariates.values())

    def test(self, point: Point) -> ChiSquare:
        assert isinstance(point, NormalPoint)
        n_free = generalised_inverse(point.expected_information())[1]
        n_free += sum(_n_moments(fit.sample.together) for fit in self._covariates.values())
        test = self._against_saturated(point.value, n_free)
        if test.obstacle or test.df <= 0 or not self.is_robust:
            return test
        if not is_strained(self.responses, test.df) and not self._is_too_large(False):
            totals = point.contribution_blocks().cluster_totals(self.responses)
            effect = _design_effect(point.information(), totals)
            effect += sum(self._effect_of_all(g, fit) for g, fit in self._covariates.items())
            # Yuan and Bentler's correction, in the form that Mplus and lavaan's MLR use.
            if (scaling := (self._saturated_effect - effect) / test.df) > 0:
                return replace(test, scaling=scaling)
        if self._is_too_large(True):
            return test.withheld(_TOO_LARGE)
        scaling, shift = self._spread(point).correction(test.df)
        return replace(test, scaling=scaling, shift=shift)

    def baseline(self) -> ChiSquare:
        fits = {g: self._independent(sample) for g, sample in self.samples.items()}
        n_free = sum(_n_moments(free) for _, free in fits.values())
        test = self._against_saturated(sum(fit.value for fit, _ in fits.values()), n_free)
        if test.obstacle or test.df <= 0 or not self.is_robust:
            return test
        if self._is_too_large(False):
            return test.withheld(_TOO_LARGE)
        effect = sum(_design_effect(*self._of_moments(g, *fit)) for g, fit in fits.items())
        scaling = (self._saturated_effect - effect) / test.df
        if scaling <= 0 or is_strained(self.responses, test.df):
            scaling = self._saturated_effect / (test.df + n_free)
        return replace(test, scaling=scaling)

    def residuals(self, point: Point) -> tuple[dict[int, Floats], float]:
        assert isinstance(point, NormalPoint)
        by_group, standardised = {}, {}
        for g, (implied, _, _) in point.parts.items():
            best, seen = implied.sample.saturated, np.where(implied.sample.together, 1.0, np.nan)
            by_group[g] = (correlations(best.cov) - correlations(implied.cov)) * seen
            sd = np.sqrt(best.cov.diagonal()) * seen.diagonal()
            by_cov = ((best.cov - implied.cov) / sd / sd[:, None] * seen)[np.tril_indices(len(sd))]
            standardised[g] = np.concatenate([by_cov, (best.mean - implied.mean) / sd])
        return by_group, root_mean_square(standardised, self.responses)

    @cached_property
    def _covariates(self) -> dict[int, Gaussian]:
        """By group, the best fit to the covariates alone."""
        samples = self.samples.items() if self.given.any() else ()
        return {
            g: NormalSample(np.ascontiguousarray(s.values[:, self.given]), s.weights).saturated
            for g, s in samples
        }

    def _independent(self, sample: NormalSample) -> tuple[Gaussian, Mask]:
        """The best fit in which only covariates covary, and which covariances it has."""
        fit, among = sample.independent, np.outer(self.given, self.given)
        if among.any():
            fit = Gaussian(sample, fit.mean, np.where(among, sample.saturated.cov, fit.cov))
        return fit, np.diag(sample.together.diagonal()) | among

    def _against_saturated(self, value: float, n_free: int) -> ChiSquare:
        samples = self.samples.values()
        df = sum(_n_moments(sample.together) for sample in samples) - n_free
        statistic = 2 * (sum(sample.saturated.value for sample in samples) - value)
        test = ChiSquare("chi-square", statistic, df, len(self.responses), len(samples))
        if all(sample.has_maximum for sample in samples):
            return test
        return test.withheld(
            "the saturated model, which the test compares with, has no proper maximum: its "
            "covariance matrix turns singular, as when too few people answered items together"
        )

    def _is_too_large(self, even_if_complete: bool) -> bool:
        """Whether the saturated model's information is needed, and cannot be afforded."""
        samples = (s for s in self.samples.values() if even_if_complete or not s.is_complete)
        return any(_n_moments(sample.together) > _MOST_MOMENTS for sample in samples)

    @cached_property
    def _saturated_effect(self) -> float:
        return sum(self._effect_of_all(g, sample.saturated) for g, sample in self.samples.items())

    def _effect_of_all(self, group: int, best: Gaussian) -> float:
        """The design effect of all moments. Without gaps, white answers have unit information."""
        sample = best.sample
        if not sample.is_complete:
            return _design_effect(*self._of_moments(group, best, sample.together))
        white = (sample.values - best.mean) @ whitener(best.cov)
        weighted = white * sample.weights[:, None]

        def squares(contributions: Floats) -> float:
            (totals,) = self._totals(group, contributions).parts
            return float(np.vdot(totals.values, totals.values))

        total = squares(weighted) + squares(weighted * white - sample.weights[:, None]) / 2
        total += sum(squares(weighted[:, :a] * white[:, [a]]) for a in range(1, white.shape[1]))
        return total / sample.size

    def _of_moments(self, group: int, fit: Gaussian, free: Mask) -> tuple[Floats, Blocks]:
        """The information and clusters' contributions, for the means and these covariances."""
        moves = Moves.of_free_moments(free)
        information = derivatives.information(fit, moves, observed=True)
        return information, self._totals(group, derivatives.contributions(fit, moves))

    def _totals(self, group: int, contributions: Floats) -> Blocks:
        size = contributions.shape[1]
        block = Block(self.responses.group_rows[group], np.arange(size), contributions)
        return Blocks((len(self.responses), size), [block]).cluster_totals(self.responses)

    def _with_given(self, point: NormalPoint) -> tuple[dict[int, tuple[Ints, Floats]], int]:
        """By group, the columns of the parameters and the covariates' moments, and the Jacobian
        of all moments in them. Then the number of columns.
        """
        by_group, n_free = {}, point.layout.n_free
        for g, (fit, moves, _) in point.parts.items():
            given = Moves.of_given_moments(fit.cov, self.given)
            added, n_free = n_free + np.arange(given.terms.size), n_free + given.terms.size
            jacobian = np.hstack([each.jacobian(fit.sample.together) for each in (moves, given)])
            by_group[g] = np.append(point.layout.placements[g].columns, added), jacobian
        return by_group, n_free

    def _spread(self, point: NormalPoint) -> Spread:
        """From people's gradients of the saturated model, at the moments that this one implies."""
        (jacobians, n_free), shares, blocks, end = self._with_given(point), [], [], 0
        for g, (columns, jacobian) in jacobians.items():
            fit = point.parts[g].fit
            moves = Moves.of_free_moments(fit.sample.together)
            information = derivatives.information(fit, moves, observed=False)
            root = whitener(information)
            span, end = slice(end, end + root.shape[1]), end + root.shape[1]
            white = derivatives.contributions(fit, moves) @ root
            shares.append(Shares(self.responses.group_rows[g], span, white))
            blocks.append(Block(span, columns, root.T @ (information @ jacobian)))
        return Spread.of(self.responses, shares, Fitted(Blocks((end, n_free), blocks)))


def _design_effect(information: Floats, totals: Blocks) -> float:
    return float(np.vdot(inverse(information), totals.gram().dense()))


def _n_moments(free: Mask) -> int:
    return int(np.tril(free).sum() + free.trace())
