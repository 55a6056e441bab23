"""A `Gaussian`'s derivatives in any parameters, given how they move its mean and covariance.

With the mean as a last row of the covariance, every second derivative is a trace tr(L D R D') of
two moves D between symmetric matrices. In the moves' basis, that is four products of their entries.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Ints, kernel
from lvmodels.likelihood.normal_sample import Gaussian
from lvmodels.spec.moves import Moves, Terms

_CELLS_AT_ONCE = 2**22


class _Run(NamedTuple):
    """Some missing patterns' people, where each pattern starts among them, and its precision."""

    people: Ints
    starts: Ints
    precisions: Floats  # patterns x columns x columns of the basis
    sizes: Floats  # patterns x 1 x 1


def gradient(fit: Gaussian, moves: Moves) -> Floats:
    """Of the log-likelihood."""
    first, second, weights, parameters, size = moves.terms
    return np.bincount(parameters, weights * _by_pair(fit, moves.basis)[first, second], size)


def curvature(fit: Gaussian, moves: Moves, bending: Floats) -> Floats:
    """What the moments' own bending adds to the Hessian."""
    return _traces(_by_pair(fit, moves.basis)[None], bending[None], moves.terms)


def complete_information(fit: Gaussian, moves: Moves) -> Floats:
    """The expected information if nothing were missing."""
    columns = moves.basis[:-1]
    whole = fit.precision.whole if fit.sample.is_complete else np.linalg.inv(fit.cov)
    precisions = (columns.T @ whole @ columns)[None]
    return fit.sample.size * _traces(precisions, _expected(precisions, moves.basis), moves.terms)


def information(fit: Gaussian, moves: Moves, observed: bool) -> Floats:
    """Summed over missing patterns, taking the moments as linear in the parameters."""
    half = np.zeros((moves.terms.size, moves.terms.size))
    for run in _runs(fit, moves.basis):
        if observed:
            spreads, weights = run.precisions * (-run.sizes / 2), fit.sample.weights[run.people]
            _add_products(_pulls(fit, moves.basis, run.people), weights, run.starts, spreads)
        else:
            spreads = _expected(run.precisions, moves.basis) * run.sizes
        _add_half(run.precisions, spreads, moves.terms, half)
    return half + half.T


def shared_information(fit: Gaussian, one: Moves, other: Moves) -> tuple[Floats, Floats]:
    """The expected information between two sets of parameters, and in each of the other's alone.

    Each of the other's is a single term.
    """
    basis, terms, others = one.beside(other)
    a, b = others.first, others.second
    shared, alone = np.zeros((terms.size, others.size)), np.zeros(others.size)
    for run in _runs(fit, basis):
        left = _in_lanes(run.precisions)
        right = _in_lanes(_expected(run.precisions, basis) * run.sizes)
        _add_traces(left, right, *terms[:4], *others[:4], False, shared)
        alone += np.vecdot(left[a, a], right[b, b]) + np.vecdot(left[b, b], right[a, a])
        alone += 2 * np.vecdot(left[a, b], right[a, b])
    return shared, alone * other.terms.weights**2


def contributions(fit: Gaussian, moves: Moves) -> Floats:
    """People x parameters, weighted."""
    if fit.sample.is_complete:  # everyone is in one run, in their order
        return next(contribution_runs(fit, moves, len(fit.sample.values)))[1]
    gradients = np.empty((len(fit.sample.values), moves.terms.size))
    for people, of_run in contribution_runs(fit, moves):
        gradients[people] = of_run
    return gradients


def contribution_runs(
    fit: Gaussian, moves: Moves, n_at_once: int = 1024
) -> Iterator[tuple[Ints, Floats]]:
    """The same, for some people at a time."""
    for run in _runs(fit, moves.basis):
        patterns = np.repeat(np.arange(len(run.sizes)), np.diff(run.starts))
        for first in range(0, len(patterns), n_at_once):
            some = slice(first, first + n_at_once)
            people = run.people[some]
            pulls, weights = _pulls(fit, moves.basis, people), fit.sample.weights[people]
            yield people, _gradients(pulls, weights, patterns[some], run.precisions, *moves.terms)


def _by_pair(fit: Gaussian, basis: Floats) -> Floats:
    """Columns x columns: the gradient along the move that each pair makes."""
    columns = basis[:-1]
    half = columns.T @ (fit.by_cov @ columns + fit.by_mean[:, None] * basis[-1])
    return half + half.T


def _runs(fit: Gaussian, basis: Floats) -> Iterator[_Run]:
    sample, size = fit.sample, max(_CELLS_AT_ONCE // basis.shape[1] ** 2, 1)
    for first in range(0, len(sample.patterns), size):
        starts = sample.starts[first : first + size + 1]
        precisions = fit.precision.in_basis(sample.patterns[first : first + size], basis[:-1])
        people, starts = sample.order[starts[0] : starts[-1]], starts - starts[0]
        sizes = np.add.reduceat(sample.weights[people], starts[:-1])
        yield _Run(people, starts, precisions, sizes[:, None, None])


def _pulls(fit: Gaussian, basis: Floats, people: Ints) -> Floats:
    return fit.pulls.take(people, axis=0) @ basis[:-1] + basis[-1]


def _expected(precisions: Floats, basis: Floats) -> Floats:
    """The mean product of a person's pulls, less half their precision."""
    return precisions / 2 + basis[-1, :, None] * basis[-1]


def _in_lanes(by_pattern: Floats) -> Floats:
    """With the patterns last, so that sums over them vectorise."""
    return np.ascontiguousarray(by_pattern.transpose(1, 2, 0))


def _traces(lefts: Floats, rights: Floats, terms: Terms) -> Floats:
    half = np.zeros((terms.size, terms.size))
    _add_half(lefts, rights, terms, half)
    return half + half.T


def _add_half(lefts: Floats, rights: Floats, terms: Terms, half: Floats) -> None:
    _add_traces(_in_lanes(lefts), _in_lanes(rights), *terms[:4], *terms[:4], True, half)


@kernel
def _add_traces(
    left: Floats, right: Floats, first: Ints, second: Ints, weights: Floats, parameters: Ints,
    other_first: Ints, other_second: Ints, other_weights: Floats, other_parameters: Ints,
    only_half: bool, out: Floats,
) -> None:  # fmt: skip
    """For each term and other term. If they are the same terms, half of `out` says it all."""
    for t in range(len(first)):
        a, b, row = first[t], second[t], parameters[t]
        for u in range(t + 1 if only_half else len(other_first)):
            c, d, total = other_first[u], other_second[u], 0.0
            for s in range(left.shape[2]):
                total += left[a, c, s] * right[b, d, s] + left[a, d, s] * right[b, c, s]
                total += left[b, c, s] * right[a, d, s] + left[b, d, s] * right[a, c, s]
            share = 0.5 if only_half and u == t else 1.0
            out[row, other_parameters[u]] += share * weights[t] * other_weights[u] * total


@kernel
def _add_products(pulls: Floats, weights: Floats, starts: Ints, out: Floats) -> None:
    """By pattern, its people's weighted outer products."""
    for s in range(len(out)):
        for i in range(starts[s], starts[s + 1]):
            for a in range(pulls.shape[1]):
                pull = weights[i] * pulls[i, a]
                for b in range(pulls.shape[1]):
                    out[s, a, b] += pull * pulls[i, b]


@kernel
def _gradients(
    pulls: Floats, people_weights: Floats, patterns: Ints, precisions: Floats, first: Ints,
    second: Ints, weights: Floats, parameters: Ints, size: int,
) -> Floats:  # fmt: skip
    gradients = np.zeros((len(pulls), size))
    for i in range(len(pulls)):
        s = np.uint64(patterns[i])
        for t in range(len(first)):
            a, b = first[t], second[t]
            surprise = pulls[i, a] * pulls[i, b] - precisions[s, a, b]
            gradients[i, parameters[t]] += people_weights[i] * weights[t] * surprise
    return gradients
