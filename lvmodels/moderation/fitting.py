"""Estimating a moderated model: Newton steps, in which the coefficients take a posterior mean."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lvmodels.arrays import Floats
from lvmodels.data.responses import Responses
from lvmodels.errors import FitError
from lvmodels.estimation.marginal import uninformed_categories
from lvmodels.estimation.solve import Solution
from lvmodels.linalg import inverse
from lvmodels.moderation.basis import Basis
from lvmodels.moderation.directions import COUNTS, SIZES, Directions
from lvmodels.moderation.gibbs import Chain
from lvmodels.moderation.offsets import Offsets
from lvmodels.moderation.population import Evaluation, Population
from lvmodels.moderation.quadratic import Blocks, Quadratic

#: The covariate, subject and parameter of an effect that is in the model whatever the data say.
type Forced = tuple[str, str, str]

_MOST_PASSES, _MOST_TRIES = 20, 6
_BURN_IN, _SWEEPS, _FINAL_SWEEPS = 30, 100, 1000
_MOST_DRAWN = 2**25  # coefficients x draws
_SETTLED, _NOISE_PER_COEFFICIENT = 8.0, 0.01  # a step's squared length, in standard errors
_LONGEST_STEP = 1.0  # in a direction's unit


@dataclass(frozen=True)
class Estimates:
    """The free parameters, the coefficients' posterior mean and draws, and people at that mean."""

    theta: Floats
    coefficients: Floats  # columns x directions
    draws: Floats
    people: Evaluation
    converged: bool


class Search:
    """The search from one model for everyone, whose `solution` it starts at."""

    def __init__(
        self, solution: Solution, population: Population, basis: Basis, columns: sparse.csr_array,
        directions: Directions,
    ) -> None:  # fmt: skip
        self.population, self.basis, self.columns = population, basis, columns
        self.directions, self.sample = directions, solution.estimator.responses
        self.penalty, layout = solution.penalty, population.layout
        self.padded = self.sample.padded(uninformed_categories(layout, self.sample))
        self.single_information = solution.point.expected_information()
        if layout.items.any_ordinal:
            self.single_information = solution.point.information()
        self.theta, self.share = solution.point.theta, 1.0  # of the next step that is taken
        self.blocks = _blocks(basis, columns)
        self.coefficients = np.zeros((len(self.blocks.block_of), len(directions.each)))
        self.people = self._evaluate(self.theta, self.coefficients)

    def run(self, forced: Collection[Forced]) -> Estimates:
        """Step until what is left is no more than the sampler's own noise, and then sample long."""
        quadratic, converged = self._quadratic(), False
        chain = self._chain(quadratic, forced)
        for _ in range(_MOST_PASSES):
            chain.run(quadratic, self.coefficients, _BURN_IN)
            target, _ = chain.run(quadratic, self.coefficients, _SWEEPS)
            length = self._step(quadratic, target)
            quadratic = self._quadratic()
            if converged := length < _SETTLED + _NOISE_PER_COEFFICIENT * target.size:
                break
        n_draws = int(np.clip(_MOST_DRAWN // self.coefficients.size, 200, _FINAL_SWEEPS))
        target, draws = chain.run(quadratic, self.coefficients, _FINAL_SWEEPS, n_draws)
        self._step(quadratic, target)
        real = Evaluation(*(part[: len(self.sample)] for part in self.people))
        named = slice(len(self.basis.term_of))
        return Estimates(self.theta, self.coefficients[named], draws[:, named], real, converged)

    def _offsets(self, coefficients: Floats) -> Floats:
        """Everyone's, and none for the half answers that keep empty categories possible."""
        offsets = np.zeros((len(self.padded[0]), self.directions.width))
        by_column = coefficients[: len(self.basis.term_of)] @ self.directions.matrix
        offsets[: len(self.sample)] = self.basis.combined(self.columns, by_column)
        return offsets

    def _evaluate(self, theta: Floats, coefficients: Floats) -> Evaluation:
        values, group, _ = self.padded
        groups = self.population.layout.all_matrices(theta)
        with np.errstate(all="ignore"):  # a trial step may leave the parameter space
            return self.population.evaluate(
                groups, values, group, self._offsets(coefficients), True
            )

    def _quadratic(self) -> Quadratic:
        people, n = self.people, len(self.sample)
        by_direction = _through_items(people.by_offset[:n], self.sample) @ self.directions.matrix.T
        gradient = self.padded[2] @ people.by_theta + self._prior_pull()
        return Quadratic.of(by_direction, people.by_theta[:n], gradient, self.sample, self.blocks)

    def _prior_pull(self) -> Floats | float:
        return self.penalty.precision * (self.penalty.mean - self.theta) if self.penalty else 0.0

    def _step(self, quadratic: Quadratic, target: Floats) -> float:
        """Move towards these coefficients, with the free parameters following.

        Returns the whole way's squared length, in standard errors.
        """
        people, weights = self.people, self.padded[2]
        longest = _LONGEST_STEP * self.directions.units
        change = (target - self.coefficients).clip(-longest, longest)
        by_change = np.vecdot(people.by_offset, self._offsets(change))
        gradient = (weights * (1 - by_change)) @ people.by_theta + self._prior_pull()
        # The outer product follows the moderated model, and the single model's keeps it steady.
        outer_product = people.by_theta.T @ (people.by_theta * weights[:, None])
        information = (outer_product + self.single_information) / 2
        if self.penalty:
            information += np.diag(self.penalty.precision)
        step = inverse(information) @ gradient
        expected, share = quadratic.length(change) + float(step @ gradient), self.share
        slope = weights @ (by_change + people.by_theta @ step)
        # The prior's part of the objective is unknown, so judge the step by the curvature it meets.
        for _ in range(_MOST_TRIES):
            theta, coefficients = self.theta + share * step, self.coefficients + share * change
            try:
                moved = self._evaluate(theta, coefficients)
                met = 2 * (share * slope - weights @ (moved.loglik - people.loglik)) / share**2
            except FitError:
                met = np.nan
            if share * met < 1.6 * expected + _SETTLED:
                self.theta, self.coefficients, self.people = theta, coefficients, moved
                self.share = 1.0 if met < 1.1 * expected else max((expected / met) ** 1.5, 0.4)
                break
            share = max(expected / met, share / 4) if np.isfinite(met) else share / 2
        return expected

    def _chain(self, quadratic: Quadratic, forced: Collection[Forced]) -> Chain:
        basis, each, layout = self.basis, self.directions.each, self.population.layout
        numbered: dict[tuple[int, str, str, str], int] = {}
        classes = np.empty(self.coefficients.shape, np.intp)
        shapes = basis.shapes + ["rare"] * (len(classes) - len(basis.shapes))
        for row, term, shape in zip(classes, self.blocks.block_of.tolist(), shapes, strict=True):
            for d, (subject, parameter, kind, _, _) in enumerate(each):
                if shape == "rare":
                    kind = "none"
                elif shape != "bend" and (basis.names[term], subject, parameter) in forced:
                    kind = "forced"
                elif shape == "bend":  # rarer than a line, for the trait and the items alike
                    kind = {"mean": "common", "location": "shape"}.get(kind, kind)
                name = parameter.rstrip("0123456789")
                row[d] = numbered.setdefault((term, shape, name, kind), len(numbered))
        counts = np.array([COUNTS[kind] for *_, kind in numbered])
        rivals = _padded(
            [
                [f, *(self.directions.place(item, "location") for item in layout.indicators[f])]
                for f in range(layout.n_first_order)
            ]
        )
        # An order that depends on the data alone, so that renaming a level changes nothing.
        evidence, block_of = np.vecdot(quadratic.gradient, quadratic.gradient), self.blocks.block_of
        order = np.lexsort((-evidence, block_of, -np.bincount(block_of, evidence)[block_of]))
        return Chain((self.directions.units[:, None] * SIZES) ** 2, classes, counts, rivals, order)


def _through_items(by_offset: Floats, sample: Responses) -> Floats:
    """The gradients, with the trait's replaced by what the items' locations and slopes predict.

    A trait's mean does what all locations do, and its SD what all slopes do, but for the way they
    multiply other covariates' effects. A large survey would pull them apart to mimic interactions.
    """
    replaced = by_offset.copy()
    parts = Offsets.of(replaced, sample.items)
    of_items = np.hstack([parts.location, parts.log_slope])
    weighted = of_items.T * sample.weights
    projection = inverse(weighted @ of_items) @ weighted
    for of_trait in (parts.mean, parts.log_sd):
        of_trait[:] = of_items @ (projection @ of_trait)
    return replaced


def _blocks(basis: Basis, columns: sparse.csr_array) -> Blocks:
    """The columns, and after them one for each nominal covariate's rare levels, to complete it."""
    shapes, block_of = np.array(basis.shapes), basis.term_of.tolist()
    partitions, parts = np.bincount(basis.term_of, shapes == "level") > 0, [columns]
    for term in np.flatnonzero(partitions).tolist():
        if (rest := 1 - columns @ (1.0 * (basis.term_of == term))).any():
            parts.append(sparse.csr_array(rest[:, None]))
            block_of.append(term)
    is_bend = np.append(shapes == "bend", np.zeros(len(parts) - 1, bool))
    return Blocks(sparse.hstack(parts, format="csr"), np.array(block_of), partitions, is_bend)


def _padded(rows: Sequence[Sequence[int | None]]) -> np.ndarray:
    kept = [[entry for entry in row if entry is not None] for row in rows]
    width = max(map(len, kept))
    return np.array([row + [-1] * (width - len(row)) for row in kept], np.intp)
