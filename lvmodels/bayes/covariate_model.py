"""A moderated model for NUTS: its coefficients' sparsity prior, and what they do to each person.

The prior is that of `moderation.directions`, with its zero widened to a narrow normal. The mixture
is summed out and its scales are fixed, so it has none of a horseshoe's funnels to diverge in.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from lvmodels.arrays import Floats, Ints
from lvmodels.bayes.effects import Effects, of_group
from lvmodels.bayes.free import COEFFICIENTS
from lvmodels.bayes.workspace import Workspace
from lvmodels.errors import ModelError
from lvmodels.moderation.analysis import Moderation, left_to_groups
from lvmodels.moderation.basis import MISSING, Basis
from lvmodels.moderation.directions import COUNTS, SIZES
from lvmodels.moderation.offsets import Offsets
from lvmodels.moderation.population import Evaluation
from lvmodels.moderation.prior import Forced
from lvmodels.problem import Problem

_SPIKE_IN_ERRORS = 0.5  # a coefficient this far within its standard error is as good as zero
_LOG_ODDS_SD = 1.5


class Reach(NamedTuple):
    """Directions x factors or items: the offsets that `Effects` can make."""

    mean: Any
    log_sd: Any
    location: Any
    log_slope: Any
    slope: Any


class Units(NamedTuple):
    """By group, at the fit: what offsets count in."""

    disturbance_sds: Any
    residual_sds: Any
    factor_means: Any
    steepness: Any  # items x factors: what each loading adds to its item's standardised slope


@dataclass(frozen=True, eq=False)
class CovariateModel:
    """The `moderation` of a `problem`, with the effects that `Model.moderate` was to `force`."""

    problem: Problem
    moderation: Moderation
    force: Sequence[Sequence[str]] = ()

    @property
    def basis(self) -> Basis:
        """The covariates' columns."""
        return self.moderation.calibration.basis

    @cached_property
    def fitted(self) -> pd.DataFrame:
        """The covariates of the people with an answer."""
        return self.problem.data[self.basis.names].iloc[self.problem.rows]

    @cached_property
    def people(self) -> Evaluation:
        """Their gradients at the fit."""
        calibration, sample = self.moderation.calibration, self.problem.sample
        return calibration.population.differentiate(
            calibration.groups, sample.values, sample.group, calibration.offsets(self.fitted), None
        )

    def columns(self, data: pd.DataFrame) -> Floats:
        """People x columns, centred on the fitted people."""
        return self.basis.columns(data).toarray() - self.basis.means

    def add_to(self, space: Workspace, person: str, loadings: Any, group: Any) -> Effects:
        """Give the model its coefficients, and return their effects on the fitted people."""
        column = space.dimension("column", self._column_labels)
        columns = space.data("covariate_columns", self._fitted_columns, person, column)
        coefficients = self._prior(space)
        matrix = pt.zeros(self.moderation.calibration.coefficients.shape)[self._places]
        space.note(*(part.tobytes() for part in self._reach))
        units = Units._make(map(space.numbers, self._units))
        return self._effects(matrix.set(coefficients), loadings, columns, columns, group, units, pt)

    def matrices(self, coefficients: Floats) -> Floats:
        """Draws x columns x directions, from draws x `COEFFICIENTS`."""
        matrices = np.zeros((len(coefficients), *self.moderation.calibration.coefficients.shape))
        column, direction = self._places
        matrices[:, column, direction] = coefficients
        return matrices

    def effects(self, matrix: Floats, loadings: Floats, columns: Floats, group: Ints) -> Effects:
        """One draw's on any people. `loadings` has groups on a first axis."""
        return self._effects(
            matrix, loadings, columns, self._fitted_columns, group, self._units, np
        )

    def _effects(
        self, matrix: Any, loadings: Any, columns: Any, fitted: Any, group: Any, units: Units,
        xp: Any,
    ) -> Effects:  # fmt: skip
        by = Reach._make(matrix @ part for part in self._reach)
        # The whole sample keeps the spread that the model's own parameters say.
        spread = xp.sqrt(((fitted @ by.mean) ** 2 + xp.exp(2 * (fitted @ by.log_sd))).mean(axis=0))
        steepness = (loadings * units.steepness).sum(axis=-1)
        slopes = 1 + columns @ by.slope / of_group(steepness, group)
        slopes *= xp.exp(columns @ by.log_slope)
        shifts = columns @ by.location * of_group(units.residual_sds, group)
        at_mean = (loadings * units.factor_means[:, None]).sum(axis=-1)  # about which slopes turn
        return Effects(
            person_trait_mean=columns @ by.mean * of_group(units.disturbance_sds / spread, group),
            person_trait_sd=xp.exp(columns @ by.log_sd) / spread,
            person_item_shift=shifts + (1 - slopes) * of_group(at_mean, group),
            person_item_slope=slopes,
        )

    def _prior(self, space: Workspace) -> Any:
        calibration, (column, direction) = self.moderation.calibration, self._places
        directions, basis = calibration.directions, self.basis
        labels, classes = [], []
        for c, d in zip(column, direction, strict=True):
            subject, parameter, *_ = directions.each[d]
            labels.append(f"{subject} {parameter} ~ {self._column_labels[c]}")
            classes.append(f"{parameter} ~ {basis.names[basis.term_of[c]]} {basis.shapes[c]}")
        class_of, names = pd.factorize(pd.Series(classes))
        space.note(*labels)
        # Those of one parameter along one covariate learn together how rare an effect is.
        dims = (space.dimension("effect_class", names),)
        log_odds = pm.Normal("effect_log_odds", 0, _LOG_ODDS_SD, dims=dims)
        log_counts = np.log(np.maximum([COUNTS[kind] for kind in self._kinds[self._places]], 1e-12))
        chances = pt.special.softmax(
            space.numbers(log_counts) + log_odds[class_of, None] * (SIZES > 0), axis=1
        )
        by_direction = self.people.by_offset @ directions.matrix.T
        information = (self._fitted_columns.T**2 @ by_direction**2)[self._places]
        units = directions.units[direction, None]
        errors = (information[:, None] + (units * SIZES[-2]) ** -2) ** -0.5
        sds = space.numbers(np.hypot(units * SIZES, _SPIKE_IN_ERRORS * errors))
        dims, start = (space.dimension("effect", labels),), calibration.coefficients[self._places]
        return pm.NormalMixture(COEFFICIENTS, chances, 0.0, sds, dims=dims, initval=start)

    @cached_property
    def _kinds(self) -> np.ndarray:
        """Columns x directions: each coefficient's kind of prior."""
        calibration, basis = self.moderation.calibration, self.basis
        directions, group = calibration.directions, self.problem.sample.group
        is_reached = np.hstack(self._reach).any(axis=1)
        kinds = np.tile(np.array([d.kind for d in directions.each], object), (len(basis.shapes), 1))
        is_bend = np.array(basis.shapes)[:, None] == "bend"
        kinds[is_bend & (kinds != "mean")] = "shape"  # a bend is rarer than a line
        kinds[kinds == "mean"] = "forced"  # so that no gap is shrunk
        kinds[:, ~is_reached] = "none"
        decrees = {
            "none": left_to_groups(calibration.single, basis, self.fitted, group, directions),
            "forced": self._forced(),
        }
        for kind, effects in decrees.items():
            for covariate, subject, parameter in effects:
                d, is_its = directions.place(subject, parameter), basis.names.index(covariate)
                if kind == "forced" and not is_reached[d]:
                    raise ModelError(f"The {parameter} of {subject!r} cannot move in a posterior.")
                kinds[(basis.term_of == is_its) & ((kind == "none") | ~is_bend[:, 0]), d] = kind
        return kinds

    def _forced(self) -> Iterator[Forced]:
        each = self.moderation.calibration.directions.each
        for subject, covariate, *named in self.force:
            yield (
                covariate,
                subject,
                [*named, *(d.parameter for d in each if d.subject == subject)][0],
            )

    @cached_property
    def _places(self) -> tuple[Ints, ...]:
        return np.nonzero(self._kinds != "none")

    @cached_property
    def _reach(self) -> Reach:
        layout = self.problem.layout
        by = Offsets.of(self.moderation.calibration.directions.matrix, layout.items)
        on_all = np.eye(layout.n_first_order, len(layout.factors))
        return Reach(by.mean @ on_all, by.log_sd @ on_all, by.location, by.log_slope, by.slope)

    @cached_property
    def _units(self) -> Units:
        calibration, by_group = self.moderation.calibration, []
        for m, mean, cov in zip(
            calibration.groups, calibration.centres, calibration.covs, strict=True
        ):
            loads, residual_sds = self.problem.layout.pattern.loadings != 0, np.sqrt(m.residual_var)
            # A lone loading's sign is the slope's; several make a site of their own, which rises.
            loadings = np.where(loads.sum(axis=1, keepdims=True) == 1, loads, m.loadings)
            levers = loadings @ cov
            steepness = levers / np.sqrt(np.vecdot(levers, loadings) * m.residual_var)[:, None]
            by_group.append((np.sqrt(m.factor_cov.diagonal()), residual_sds, mean, steepness))
        return Units._make(map(np.array, zip(*by_group, strict=True)))

    @cached_property
    def _fitted_columns(self) -> Floats:
        return self.columns(self.fitted)

    @cached_property
    def _column_labels(self) -> list[str]:
        labels = []
        for term in self.basis.terms:
            curves = [f"bend {k}" if k else "line" for k in range(term.curves.shape[1])]
            levels = [
                MISSING if np.isnan(at) else term.covariate.labels[int(at)] for at in term.levels
            ]
            labels += [f"{term.covariate.name}[{label}]" for label in curves + levels]
        return labels
