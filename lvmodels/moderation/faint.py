"""Interactions that are too faint to be found one by one, but that add up in real surveys.

Many overlapping subgroups, each of two broad conditions, all get offsets from one shrunken Newton
step. None is picked for its gradient, so the data can say how far to shrink.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from lvmodels.arrays import Floats
from lvmodels.moderation.basis import Basis, Term
from lvmodels.moderation.calibration import ModeratedCalibration
from lvmodels.moderation.fitting import Search
from lvmodels.moderation.quadratic import cross_products, whitener_and_root
from lvmodels.moderation.rules import Condition, Rule, joined, members

_CUTS, _MOST_LEVELS, _LEAST_SHARE = 5, 5, 0.04  # for one covariate's conditions
# Kinds of direction that each get a prior, in this order; thresholds and slopes come last.
_KINDS = {"mean": 0, "log_sd": 0, "location": 1}
_FEWEST, _MOST_SUBGROUPS = 30, 160
_RIDGE = 20.0  # people; it keeps a rare level from absorbing the subgroups that it lies in
_VARIANCES = np.logspace(-5, -1, 17)  # the priors to average over, in one person's information


class Faint(NamedTuple):
    """A basis that ends with those subgroups, and what all its columns' coefficients gain."""

    basis: Basis
    coefficients: Floats
    draws: Floats

    def added_to(self, calibration: ModeratedCalibration) -> ModeratedCalibration:
        """A calibration from the same search, with these subgroups."""
        coefficients, draws = self.coefficients.copy(), self.draws.copy()
        coefficients[: len(calibration.coefficients)] += calibration.coefficients
        draws[:, : len(calibration.coefficients)] += calibration.draws
        return replace(calibration, basis=self.basis, coefficients=coefficients, draws=draws)


def faint_interactions(search: Search, n_draws: int) -> Faint | None:
    """What a settled search still misses; None unless the data favour such interactions."""
    weights, n_known = search.sample.weights, len(search.basis.term_of)
    if not (rules := list(islice(_subgroups(search), _MOST_SUBGROUPS))):
        return None
    basis = search.basis.with_rules(rules, search.data, weights)
    columns = basis.columns(search.data)
    gram = cross_products(columns, weights)
    gram -= weights.sum() * np.outer(basis.means, basis.means)
    # Each subgroup counts net of the columns in use, so that their effects stay as they are.
    known = gram[:n_known, :n_known] + _RIDGE * np.eye(n_known)
    net = np.vstack([-np.linalg.solve(known, gram[:n_known, n_known:]), np.eye(len(rules))])
    information, axes = np.linalg.eigh(net.T @ gram @ net / search.design_effect)
    gradients, axes = search.by_direction(), net @ axes
    gradients -= np.average(gradients, 0, weights)
    totals = axes.T @ (columns.T @ (gradients * weights[:, None])) / search.design_effect
    # The first is the posterior mean, and the others are draws.
    changes, rng = np.zeros((1 + n_draws, len(axes), gradients.shape[1])), np.random.default_rng(0)
    for whitener, scales in _by_kind(search, gradients):
        white = totals @ whitener
        if (variances := _posterior_variances(white, information.clip(0), scales)) is not None:
            noise = rng.standard_normal((1 + n_draws, *white.shape))
            noise[0] = 0.0
            changes += axes @ (variances * white + np.sqrt(variances) * noise) @ whitener.T
    return Faint(basis, changes[0], changes[1:].astype(np.float32)) if changes.any() else None


def _posterior_variances(totals: Floats, information: Floats, scales: Floats) -> Floats | None:
    """Of independent coefficients, columns x directions; None if zero explains them better."""
    priors = _VARIANCES[:, None, None] * scales
    odds = priors * information[:, None]
    variances = priors / (1 + odds)
    evidence = 0.5 * (totals**2 * variances - np.log1p(odds)).sum(axis=(1, 2))
    if logsumexp(evidence, b=1 / len(evidence)) <= 0:
        return None
    # No interaction at all is as likely beforehand as all these priors together.
    return np.tensordot(softmax([*evidence, np.log(len(evidence))])[:-1], variances, 1)


def _by_kind(search: Search, gradients: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Combinations of directions with a person's unit of information, and their priors' scales.

    Each kind is net of those before it, so a real difference is never taken for bias.
    """
    weights = search.sample.weights / search.sample.weights.sum()
    cross_product = gradients.T @ (gradients * weights[:, None])
    kinds = np.array([_KINDS.get(d.parameter, len(_KINDS)) for d in search.directions.each])
    remaining = np.eye(len(kinds))
    for kind in np.unique(kinds):
        theirs = remaining[:, kinds == kind]
        whitener, _, spreads = whitener_and_root(theirs.T @ cross_product @ theirs)
        white = theirs @ whitener
        remaining -= white @ (white.T @ cross_product @ remaining)
        yield white, spreads


def _subgroups(search: Search) -> Iterator[Rule]:
    """Pairs of conditions, starting with the covariates that do most by themselves."""
    terms = search.basis.terms
    numbers = [term.numbers(search.data) for term in terms]
    earlier: list[Condition] = []
    for t in np.argsort(-search.strengths(), kind="stable").tolist():
        conditions = list(_conditions(t, terms[t], numbers[t]))
        rules = (joined((one,), (other,)) for one in conditions for other in earlier)
        yield from (rule for rule in rules if members(rule, numbers).sum() >= _FEWEST)
        earlier += conditions


def _conditions(t: int, term: Term, numbers: Floats) -> Iterator[Condition]:
    known = numbers[np.isfinite(numbers)]
    if term.covariate.kind == "nominal":
        shares = np.bincount(known.astype(int)) / len(numbers)
        levels = np.argsort(-shares, kind="stable")[:_MOST_LEVELS]
        levels = levels[shares[levels] > _LEAST_SHARE]
        is_whole = shares[levels].sum() > 1 - _LEAST_SHARE  # then the first is none of the others
        yield from (Condition(t, levels=(level,)) for level in levels[int(is_whole) :].tolist())
    elif len(term.knots) > 1:
        knots, cuts = term.knots[:-1], np.quantile(known, np.arange(1, _CUTS + 1) / (_CUTS + 1))
        nearest = np.unique(knots[np.abs(knots[:, None] - cuts).argmin(axis=0)])
        yield from (Condition(t, low=cut) for cut in nearest.tolist())
