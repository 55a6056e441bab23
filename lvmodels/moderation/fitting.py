"""Estimating a moderated model: Newton steps, in which the coefficients take a posterior mean."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from lvmodels.arrays import Floats
from lvmodels.data.responses import Responses
from lvmodels.errors import FitError
from lvmodels.estimation.marginal import uninformed_categories
from lvmodels.estimation.solve import Solution
from lvmodels.linalg import inverse
from lvmodels.moderation import prior
from lvmodels.moderation.basis import Basis
from lvmodels.moderation.directions import Directions
from lvmodels.moderation.interactions import Evidence, promising_rules
from lvmodels.moderation.offsets import Offsets
from lvmodels.moderation.population import Evaluation, Population
from lvmodels.moderation.quadratic import Blocks, Quadratic

_MOST_PASSES, _MOST_TRIES, _ROUNDS_OF_RULES = 25, 6, 3
_BURN_IN, _SWEEPS, _SWEEPS_IF_FAR = 15, 80, 20  # far from settling, noise does not matter
_NEAR = 8.0  # times the length that counts as settled
# The last run draws about this many coefficients in all, within these numbers of sweeps.
_DRAWN, _FEWEST_DRAWS, _MOST_DRAWS = 2_000_000, 400, 1000
_SETTLED, _NOISE_PER_COEFFICIENT = 8.0, 0.012  # a step's squared length, in standard errors
_LEAST_GAIN = 15.0  # in log-likelihood; gradients can promise subgroups more than they deliver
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
    """The search from one model for everyone, whose `solution` it starts at.

    `data` holds the covariates of that solution's people.
    """

    def __init__(
        self, solution: Solution, population: Population, basis: Basis, data: pd.DataFrame,
        directions: Directions, forced: Mapping[prior.Forced, str] | None = None,
    ) -> None:  # fmt: skip
        self.population, self.data, self.forced = population, data, forced or {}
        self.directions, self.sample = directions, solution.estimator.responses
        self.penalty, layout = solution.penalty, population.layout
        self.padded = self.sample.padded(uninformed_categories(layout, self.sample))
        point, is_normal = solution.point, not layout.items.any_ordinal
        self.single_information = point.expected_information() if is_normal else point.information()
        self.theta, self.share = point.theta, 1.0  # of the next step that is taken
        self._adopt(basis, np.zeros((0, len(directions.each))))
        self.people = self._evaluate(self.theta, self.coefficients, None)
        self.converged = False

    def settle(self) -> None:
        """Step until what is left is no more than the sampler's own noise."""
        quadratic, layout = self._quadratic(), self.population.layout
        self.chain = prior.chain(
            layout, self.basis, self.directions, self.forced, quadratic, self.coefficients
        )
        settled, length = _SETTLED + _NOISE_PER_COEFFICIENT * self.coefficients.size, np.inf
        for _ in range(_MOST_PASSES):
            self.chain.run(quadratic, self.coefficients, _BURN_IN)
            n_sweeps = _SWEEPS if length < _NEAR * settled else _SWEEPS_IF_FAR
            target, _ = self.chain.run(quadratic, self.coefficients, n_sweeps)
            length = self._step(quadratic, target)
            self.converged = bool(length < settled)
            if self.converged:
                break
            quadratic = self._quadratic()

    def with_subgroups(self) -> Search:
        """A settled search that also has columns for the subgroups that need them."""
        terms, weights, best = self.basis.terms, self.sample.weights, self
        numbers = [term.numbers(self.data) for term in terms]
        for _ in range(_ROUNDS_OF_RULES):
            if not (rules := promising_rules(terms, numbers, best._evidence(), best.columns)):
                break
            wider, known = copy(best), best.coefficients[: len(best.basis.term_of)]
            wider._adopt(best.basis.with_rules(rules, self.data, weights), known)
            wider.settle()
            if self.padded[2] @ (wider.people.loglik - best.people.loglik) < _LEAST_GAIN:
                break
            best = wider
        return best

    def finish(self) -> Estimates:
        """Sample long, and take the last step."""
        n_draws = int(np.clip(_DRAWN // self.coefficients.size, _FEWEST_DRAWS, _MOST_DRAWS))
        quadratic = self._quadratic()
        target, draws = self.chain.run(quadratic, self.coefficients, n_draws, n_draws)
        self._step(quadratic, target)
        real = Evaluation(*(part[: len(self.sample)] for part in self.people))
        named = slice(len(self.basis.term_of))
        return Estimates(
            self.theta, self.coefficients[named], draws[:, named], real, self.converged
        )

    def offsets(self, columns: sparse.csr_array, coefficients: Floats) -> Floats:
        """Those of people with these columns."""
        by_column = coefficients[: len(self.basis.term_of)] @ self.directions.matrix
        return self.basis.combined(columns, by_column)

    def _adopt(self, basis: Basis, known: Floats) -> None:
        """Take a basis whose first columns have these coefficients, and the others none yet."""
        self.basis, self.columns = basis, basis.columns(self.data)
        self.blocks = _blocks(basis, self.columns, self.sample.weights)
        self.coefficients = np.pad(known, ((0, len(self.blocks.block_of) - len(known)), (0, 0)))
        self.last_step: tuple[Floats, float] | None = None

    def _padded_offsets(self, coefficients: Floats) -> Floats:
        """With none for the half answers that keep empty categories possible."""
        n_added = len(self.padded[0]) - len(self.sample)
        return np.pad(self.offsets(self.columns, coefficients), ((0, n_added), (0, 0)))

    def _evaluate(self, theta: Floats, coefficients: Floats, near: Evaluation | None) -> Evaluation:
        values, group, _ = self.padded
        groups, offsets = (
            self.population.layout.all_matrices(theta),
            self._padded_offsets(coefficients),
        )
        with np.errstate(all="ignore"):  # a trial step may leave the parameter space
            return self.population.differentiate(groups, values, group, offsets, near)

    def strengths(self) -> Floats:
        """By covariate: the squared length of its effects, in standard errors."""
        white = np.vecmat(self.coefficients, self.quadratic.roots)
        totals = np.bincount(self.blocks.block_of, np.vecdot(white, white))
        return totals[: len(self.basis.terms)].astype(float)

    @property
    def design_effect(self) -> float:
        """The most that weights and clusters inflate the variance of any covariate's gradient."""
        return float(self.quadratic.design_effects.max())

    def by_direction(self) -> Floats:
        """People x directions: their gradients."""
        by_offset = self.people.by_offset[: len(self.sample)]
        return _through_items(by_offset, self.sample) @ self.directions.matrix.T

    def _quadratic(self) -> Quadratic:
        gradient = self.padded[2] @ self.people.by_theta + self._prior_pull()
        by_theta = self.people.by_theta[: len(self.sample)]
        self.quadratic = Quadratic.of(
            self.by_direction(), by_theta, gradient, self.sample, self.blocks
        )
        return self.quadratic

    def _evidence(self) -> Evidence:
        """Along the directions that hardly overlap: single gaps would count a change twice."""
        directions, weights = self.directions, self.sample.weights
        apart = [d.kind != "shape" or "log_gap_" not in d.parameter for d in directions.each]
        gradients = self.by_direction()[:, apart]
        gradients = (gradients - np.average(gradients, 0, weights)) * weights[:, None]
        information = np.vecdot(gradients.T, gradients.T / weights)
        design = self.sample.cluster_totals(gradients)
        errors = np.sqrt(np.maximum(np.vecdot(design.T, design.T), information) + 1e-300)
        variances = prior.variances(directions)[apart] * (information / errors)[:, None] ** 2
        log_chances = np.log(prior.rule_chances(directions)[apart])
        return Evidence(gradients / errors, weights / weights.sum(), variances, log_chances)

    def _prior_pull(self) -> Floats | float:
        return self.penalty.precision * (self.penalty.mean - self.theta) if self.penalty else 0.0

    def _step(self, quadratic: Quadratic, target: Floats) -> float:
        """Move towards these coefficients, with the free parameters following.

        Returns the remaining way's squared length, in standard errors.
        """
        people, weights = self.people, self.padded[2]
        longest = _LONGEST_STEP * self.directions.units
        change = (target - self.coefficients).clip(-longest, longest)
        by_change = np.vecdot(people.by_offset, self._padded_offsets(change))
        gradient = (weights * (1 - by_change)) @ people.by_theta + self._prior_pull()
        # The outer product follows the moderated model, and the single model's keeps it steady.
        outer_product = people.by_theta.T @ (people.by_theta * weights[:, None])
        information = (outer_product + self.single_information) / 2
        if self.penalty:
            information += np.diag(self.penalty.precision)
        step = inverse(information) @ gradient
        whole = quadratic.length(change) + float(step @ gradient)
        expected = quadratic.length(change, as_sampled=False) + float(step @ gradient)
        slope = weights @ (by_change + people.by_theta @ step)
        calming = self._share_that_ends_a_swing(quadratic, change)
        share = min(self.share, calming)
        # The prior's part of the objective is unknown, so judge the step by the curvature it meets.
        for _ in range(_MOST_TRIES):
            theta, coefficients = self.theta + share * step, self.coefficients + share * change
            try:
                moved = self._evaluate(theta, coefficients, people)
                met = 2 * (share * slope - weights @ (moved.loglik - people.loglik)) / share**2
            except FitError:
                met = np.nan
            if share * met < 1.6 * expected + _SETTLED:
                self.theta, self.coefficients, self.people = theta, coefficients, moved
                self.last_step = change, share
                is_close = met < 1.1 * expected + _SETTLED
                self.share = 1.0 if is_close else max((expected / met) ** 1.5, 0.4)
                break
            share = max(expected / met, share / 4) if np.isfinite(met) else share / 2
        return whole * calming**2

    def _share_that_ends_a_swing(self, quadratic: Quadratic, change: Floats) -> float:
        """Under misfit the outer product understates some curvature, and steps go to and fro."""
        if self.last_step is None:
            return 1.0
        before, share = self.last_step
        onward, back = (quadratic.length(change + sign * before) for sign in (1, -1))
        repeated = (onward - back) / 4 / max(quadratic.length(before), 1e-12)
        return max(share / (1 - repeated), 0.4) if repeated < 0 else 1.0


def _through_items(by_offset: Floats, sample: Responses) -> Floats:
    """The gradients, with the trait's replaced by what the items' locations and slopes predict.

    A trait's mean does what all locations do, and its SD what all slopes do, but for the way they
    multiply other covariates' effects. A large survey would pull them apart to mimic interactions.
    """
    replaced = by_offset.copy()
    parts = Offsets.of(replaced, sample.items)
    of_items = np.hstack([parts.location, parts.slope])
    weighted = of_items.T * sample.weights
    projection = inverse(weighted @ of_items) @ weighted
    for of_trait in (parts.mean, parts.log_sd):
        of_trait[:] = of_items @ (projection @ of_trait)
    return replaced


def _blocks(basis: Basis, columns: sparse.csr_array, weights: Floats) -> Blocks:
    """The columns, and after them one for each nominal covariate's rare levels, to complete it."""
    shapes, block_of = np.array(basis.shapes), basis.term_of.tolist()
    partitions, parts = np.bincount(basis.term_of, shapes == "level") > 0, [columns]
    for term in np.flatnonzero(partitions).tolist():
        if (rest := 1 - columns @ (1.0 * (basis.term_of == term))).any():
            parts.append(sparse.csr_array(rest[:, None]))
            block_of.append(term)
    is_bend = np.append(shapes == "bend", np.zeros(len(parts) - 1, bool))
    return Blocks(
        sparse.hstack(parts, format="csc"), weights, np.array(block_of), partitions, is_bend
    )
