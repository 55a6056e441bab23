"""Fitting a model to any of the rows, and testing that fit along covariates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.covariates import Covariate, RankedCovariates
from lvmodels.data.responses import Responses
from lvmodels.errors import ConvergenceError, FitError
from lvmodels.estimation.base import ChiSquare
from lvmodels.estimation.penalty import Penalty
from lvmodels.estimation.solve import Solution, rough_tolerance, solving
from lvmodels.fit import Fit
from lvmodels.lockstep import Steps, alone
from lvmodels.partition.drivers import Drivers
from lvmodels.partition.moments import moment_errors
from lvmodels.partition.normal_theory import as_numeric
from lvmodels.problem import Problem
from lvmodels.spec.layout import Layout
from lvmodels.stability.focus import Focus, Parameters
from lvmodels.stability.process import Process
from lvmodels.stability.scan import division_statistic

__all__ = ["ChiSquare", "Covariate", "Estimates", "RankedCovariates", "Refitter", "Subsample"]

_FINE = 1e-3  # estimates are then within 0.05 standard errors of the maximum
_MOST_STEPS = 40
_CELLS_IN_LOCKSTEP = 700_000  # people x parameters; more would take memory and save little time


@dataclass(frozen=True)
class _Fitter:
    """A problem without its data frame, which workers have no use for."""

    layout: Layout
    responses: Responses
    estimator: str
    penalty: Penalty | None

    @classmethod
    def of(cls, problem: Problem) -> _Fitter:
        return cls(problem.layout, problem.responses, problem.estimator, problem.penalty)

    def fit(self, rows: Ints, start: Floats | None, tolerance: float) -> Steps[Solution]:
        responses = self.responses.take(rows)
        solution = yield from solving(
            self.layout, responses, self.estimator, self.penalty, start, tolerance, _MOST_STEPS
        )
        if not solution.converged:
            raise FitError("; ".join(["no convergence", *solution.defects]))
        return solution


@dataclass(frozen=True)
class Refitter:
    """A model, its data and the tests to make. It can be sent to a worker process."""

    covariates: RankedCovariates
    _tested: _Fitter
    _reported: _Fitter
    _focus: Focus
    _drivers: Drivers | None
    _trim: float
    _small_sample: bool

    @classmethod
    def start(
        cls,
        root: Fit,
        covariates: RankedCovariates,
        *,
        parameters: Parameters,
        trim: float,
        small_sample: bool,
        normal_theory: bool,
        name_drivers: bool,
    ) -> tuple[Refitter, Callable[[], Subsample]]:
        """The refitter of a fit's model and data, and what makes that fit a subsample.

        The tests' options are those of `Fit.stability`.
        With `normal_theory`, tests rest on a fit that treats ordinal answers as numbers.
        """
        model, problem = root.model, root.problem
        reported = _Fitter.of(problem)
        stand_in = as_numeric(model, problem) if normal_theory else None
        tested = _Fitter.of(stand_in) if stand_in else reported
        focus = Focus.of(tested.layout, parameters, problem.codebook.group_labels)
        drivers = Drivers(tested.layout, parameters == "items") if name_drivers else None
        refitter = cls(covariates, tested, reported, focus, drivers, trim, small_sample)
        first = stand_in.solve() if stand_in else root.solution
        if not first.converged:
            why = "; ".join(["the fit to everyone does not converge", *first.defects])
            raise ConvergenceError(f"No tree can start: {why}.", root)
        return refitter, lambda: Subsample(refitter, problem.rows, first, root.solution)

    @property
    def rows_in_lockstep(self) -> int:
        """How many rows to fit together. A larger model gains less by it, and holds far more."""
        layout = self._reported.layout
        return _CELLS_IN_LOCKSTEP // (layout.n_free * layout.n_groups * len(layout.factors) ** 2)

    def on(self, rows: Ints) -> Steps[Subsample]:
        """Fit these rows just well enough to test them. Raises `FitError` if that fails."""
        tested = self._tested
        solution = yield from tested.fit(rows, None, rough_tolerance(tested.layout))
        yield
        return Subsample(self, rows, solution)

    def refined(self, rows: Ints, rough: Floats) -> Estimates:
        """Take these rows' rough estimates to the maximum. Raises `FitError` if that fails."""
        solution = alone(self._reported.fit(rows, rough, _FINE))
        return Estimates.of(solution, with_test=False, is_rough=False)


class Estimates(NamedTuple):
    """What is kept of a subsample's fit. `answers` counts them, as groups x items.

    `is_rough` if they are only good enough to test. For `moment_errors`, see that function.
    """

    theta: Floats
    answers: Floats
    admissible: bool
    defects: list[str]
    test: ChiSquare | None
    is_rough: bool
    moment_errors: Floats | None

    @classmethod
    def of(cls, solution: Solution, with_test: bool, is_rough: bool) -> Estimates:
        """Only admissible estimates get a test."""
        admissible = solution.converged and not solution.defects
        test = solution.test if with_test and admissible else None
        responses = solution.estimator.responses
        answers = np.eye(responses.n_groups)[responses.group].T @ responses.observed
        errors = moment_errors(solution) if admissible and not is_rough else None
        theta = solution.point.theta
        return cls(theta, answers, admissible, solution.defects, test, is_rough, errors)


class Subsample:
    """Some people and their fit. A covariate is named by its place `c` among the refitter's."""

    def __init__(
        self, refitter: Refitter, rows: Ints, tested: Solution, reported: Solution | None = None
    ) -> None:
        self.rows, self._refitter, self._tested, self._reported = rows, refitter, tested, reported
        self._process = Process(
            tested,
            refitter._focus,
            refitter.covariates,
            rows,
            refitter._trim,
            refitter._small_sample,
        )

    @property
    def is_testable(self) -> bool:
        """Whether there are enough people for so many parameters."""
        return self._process.is_testable

    @property
    def df(self) -> int:
        """The degrees of freedom of `statistic`."""
        return self._process.z.shape[1]

    def tests(
        self, chosen: Ints, min_size: int = 1, enough: float = -np.inf
    ) -> tuple[Floats, Ints]:
        """Each covariate's log p-value (NaN if untested) and best rank to cut after.

        Only the chosen are tested, at cuts that leave `min_size` people on each side. Testing may
        stop at the first log p-value below `enough`.
        """
        return self._process.quick_tests(chosen, min_size, enough)

    def ranks(self, c: int) -> Ints:
        """These people's ranks on a covariate; -1 if missing."""
        return self._process.ranks(c)

    def level_totals(self, c: int) -> tuple[Ints, Floats, Floats]:
        """A covariate's ranks that occur here, their counts, and their summed contributions.

        The contributions are decorrelated, and the sums are ranks x `df`.
        """
        return self._process.level_totals(c)

    def pooled_levels(self, sizes: Floats, totals: Floats) -> Mask:
        """Of a nominal covariate's `level_totals`, the rare ones, if they say more as one level."""
        return self._process.pooled_levels(sizes, totals)

    def statistic(self, goes_left: Mask) -> float:
        """The LM statistic of a division of these people."""
        return division_statistic(self._process.z, goes_left)

    def drivers(self, goes_left: Mask) -> tuple[str, ...]:
        """The items or trait moments in which a division's sides differ, strongest first."""
        return self._name_drivers(goes_left) if self._name_drivers else ()

    def estimates(self, to_report: bool) -> Steps[Estimates]:
        """Estimates to score with; `to_report` adds precision and a test. May raise `FitError`."""
        solution = self._reported or (yield from self._refined(to_report))
        yield
        return Estimates.of(solution, to_report, solution is self._tested and not self._reported)

    def _refined(self, to_report: bool) -> Steps[Solution]:
        reported = self._refitter._reported
        if reported is not self._refitter._tested:
            return (yield from reported.fit(self.rows, None, _FINE))
        if to_report:
            return (yield from reported.fit(self.rows, self._tested.point.theta, _FINE))
        return self._tested

    @cached_property
    def _name_drivers(self) -> Callable[[Mask], tuple[str, ...]] | None:
        drivers = self._refitter._drivers
        return drivers.at(self._tested) if drivers else None
