"""Gibbs sampling of sparse coefficients under a quadratic log-likelihood. It knows no model.

Each coefficient has a *size*, which picks its prior variance, and belongs to a *class*, whose sizes
have a Dirichlet prior that is integrated out.
"""

import math
from dataclasses import dataclass

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask, kernel
from lvmodels.likelihood.mixture import fast_exp
from lvmodels.moderation.quadratic import Quadratic

_SWEEPS_PER_JUMP = 4  # between the costlier moves of many coefficients at once


@dataclass
class Chain:
    """A prior, and where sampling under it has got to.

    A row of `rivals` lists directions that can stand in for each other, padded with -1: the first,
    a factor's mean, does what all the others, its items' locations, do together.
    """

    variances: Floats  # directions x sizes
    classes: Ints  # columns x directions
    counts: Floats  # classes x sizes: the prior's
    rivals: Ints
    order: Ints  # in which the columns are visited, block by block
    state: Floats  # columns x directions

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.sizes = np.ascontiguousarray(self.counts.argmax(axis=1)[self.classes])

    def run(
        self, quadratic: Quadratic, centre: Floats, n_sweeps: int, n_draws: int = 0
    ) -> tuple[Floats, np.ndarray]:
        """The posterior mean and some draws, for a quadratic in the change from `centre`."""
        gradient, roots, overlap, centres, blocks, _ = quadratic
        block_of = blocks.block_of[self.order]
        ends = np.append(np.flatnonzero(np.diff(block_of)) + 1, len(block_of))
        counts, draws = self.counts.copy(), np.empty((n_draws, *centre.shape), np.float32)
        np.add.at(counts, (self.classes, self.sizes), 1.0)
        white = np.vecmat(self.state - centre, roots)
        mean = _sweep(
            gradient, roots, roots @ roots.mT, overlap.indptr.astype(np.intp),
            overlap.indices.astype(np.intp), overlap.data, centres, white, self.state, self.sizes,
            self.variances, self.classes, counts, self.rivals, self.order, ends,
            blocks.partitions[block_of[ends - 1]], n_sweeps, draws, self.rng,
        )  # fmt: skip
        return mean, draws


@kernel
def _sweep(
    gradient: Floats, roots: Floats, precisions: Floats, starts: Ints, others: Ints,
    overlaps: Floats, centres: Floats, white: Floats, state: Floats, sizes: Ints, variances: Floats,
    classes: Ints, counts: Floats, rivals: Ints, order: Ints, ends: Ints, partitions: Mask,
    n_sweeps: int, draws: Floats, rng: np.random.Generator,
) -> Floats:  # fmt: skip
    """Returns the mean of the coefficients' conditional means, which is steadier than draws'."""
    n_columns, n_directions, rank = roots.shape
    mean, slopes, changes = np.zeros(state.shape), np.empty(state.shape), np.empty(state.shape)
    totals, felt = np.zeros((len(ends), rank)), np.empty(rank)  # of centres x white, by block
    for block in range(len(ends)):
        for b in order[ends[block - 1] if block else 0 : ends[block]]:
            for a in range(rank):
                totals[block, a] += centres[b] * white[b, a]
    for sweep in range(n_sweeps):
        is_thorough = sweep % _SWEEPS_PER_JUMP == 0
        for block in range(len(ends)):
            members, total = order[ends[block - 1] if block else 0 : ends[block]], totals[block]
            for b in members:
                felt.fill(0.0)
                for other in range(len(ends)):
                    centre = centres[b] * (other != block or not partitions[block])
                    for a in range(rank):
                        felt[a] -= centre * totals[other, a]
                for at in range(starts[b], starts[b + 1]):
                    column, overlap = others[at], overlaps[at]
                    for a in range(rank):
                        felt[a] += overlap * white[column, a]
                for d in range(n_directions):
                    bent = 0.0
                    for a in range(rank):
                        bent += roots[b, d, a] * felt[a]
                    slopes[b, d], changes[b, d] = gradient[b, d] - bent, -state[b, d]
                prior = sizes[b], variances, classes[b], counts, rng
                _draw_each(slopes[b], precisions[b], state[b], *prior, mean[b])
                for f in range(len(rivals) * is_thorough):
                    _swap_explanations(slopes[b], precisions[b], state[b], *prior, rivals[f])
                if not partitions[block]:
                    _spread(state[b], changes[b], roots[b], centres[b], white[b], total)
            if partitions[block]:  # its levels do not feel each other, so their slopes still hold
                if is_thorough:
                    _draw_baseline(
                        members, slopes, precisions, state, sizes, variances, changes, rng
                    )
                for b in members:
                    _spread(state[b], changes[b], roots[b], centres[b], white[b], total)
        if len(draws):
            kept = sweep * len(draws) // n_sweeps
            for b in range(n_columns):
                for d in range(n_directions):
                    draws[kept, b, d] = state[b, d]
    return mean / n_sweeps


@kernel
def _spread(
    state: Floats, less: Floats, root: Floats, centre: float, white: Floats, total: Floats
) -> None:
    """Let the other columns feel one's change, which is `state + less`."""
    for d in range(len(state)):
        change = state[d] + less[d]
        if change != 0:
            for a in range(len(white)):
                white[a] += change * root[d, a]
                total[a] += centre * change * root[d, a]


@kernel
def _draw_baseline(
    levels: Ints, slopes: Floats, precisions: Floats, state: Floats, sizes: Ints, variances: Floats,
    changes: Floats, rng: np.random.Generator,
) -> None:  # fmt: skip
    """Move a partition's baseline along each direction, with the levels' values integrated out."""
    for d in range(state.shape[1]):
        pull = precision = 0.0
        for b in levels:
            tie = 1 / (1 + precisions[b, d, d] * variances[d, sizes[b, d]])
            pull += tie * (slopes[b, d] + precisions[b, d, d] * state[b, d])
            precision += tie * precisions[b, d, d]
        shift = (pull + math.sqrt(precision) * rng.standard_normal()) / max(precision, 1e-12)
        for b in levels:
            variance, before = variances[d, sizes[b, d]], state[b, d]
            spread = variance / (1 + precisions[b, d, d] * variance)
            drawn = spread * (slopes[b, d] + precisions[b, d, d] * (before - shift))
            drawn += math.sqrt(spread) * rng.standard_normal() if variance else 0.0
            _set(d, drawn + shift, state[b], slopes[b], precisions[b])
            state[b, d] = drawn
            changes[b, d] += shift


@kernel
def _draw_each(
    slope: Floats, precision: Floats, state: Floats, sizes: Ints, variances: Floats, classes: Ints,
    counts: Floats, rng: np.random.Generator, mean: Floats,
) -> None:  # fmt: skip
    """Draw one column's coefficients in turn, keeping the log-likelihood's `slope` up to date."""
    n_sizes = variances.shape[1]
    chances, spreads = np.empty(n_sizes), np.empty(n_sizes)
    for d in range(len(state)):
        pull, kin = slope[d] + precision[d, d] * state[d], classes[d]
        counts[kin, sizes[d]] -= 1
        for k in range(n_sizes):
            spreads[k] = variances[d, k] / (1 + precision[d, d] * variances[d, k])
        total = spread = 0.0
        for k in range(n_sizes):
            evidence = fast_exp(0.5 * pull**2 * (spreads[k] - spreads[n_sizes - 1]))
            chances[k] = max(counts[kin, k], 0.0) * evidence
            chances[k] *= math.sqrt(max(1 - precision[d, d] * spreads[k], 0.0))
            total, spread = total + chances[k], spread + chances[k] * spreads[k]
        mean[d] += pull * spread / total
        size, left = 0, rng.random() * total - chances[0]
        while left >= 0 and size < n_sizes - 1:
            size += 1
            left -= chances[size]
        sizes[d] = size
        counts[kin, size] += 1
        drawn = (
            pull * spreads[size] + math.sqrt(spreads[size]) * rng.standard_normal() if size else 0.0
        )
        _set(d, drawn, state, slope, precision)


@kernel
def _swap_explanations(
    slope: Floats, precision: Floats, state: Floats, sizes: Ints, variances: Floats, classes: Ints,
    counts: Floats, rng: np.random.Generator, rivals: Ints,
) -> None:  # fmt: skip
    """A Metropolis step that calls the biased items sound and the sound ones biased.

    One coefficient at a time could never get there. The rivals' values are integrated out.
    """
    n = 0
    while n < len(rivals) and rivals[n] >= 0:
        n += 1
    n_sizes = variances.shape[1]
    pulls, choices = np.empty(n), np.empty((2, n), np.intp)
    large = 2 + int(rng.random() * (n_sizes - 2))
    for a in range(n):
        now = choices[0, a] = sizes[rivals[a]]
        swapped = large - now if now == 0 or now == large else now
        choices[1, a] = swapped if a else int(rng.random() * n_sizes)
        pulls[a] = slope[rivals[a]]
        for c in range(n):
            pulls[a] += precision[rivals[a], rivals[c]] * state[rivals[c]]
        counts[classes[rivals[a]], now] -= 1
    lower, solved, sds, logs = np.empty((2, n, n)), np.empty((2, n)), np.empty((2, n)), np.zeros(2)
    for way in range(2):  # a Cholesky factor of I + sd precision sd, and the pulls solved by it
        for a in range(n):
            kin, size = classes[rivals[a]], choices[way, a]
            sds[way, a] = math.sqrt(variances[rivals[a], size])
            solved[way, a] = sds[way, a] * pulls[a]
            for c in range(a + 1):
                entry = (a == c) + sds[way, a] * precision[rivals[a], rivals[c]] * sds[way, c]
                for e in range(c):
                    entry -= lower[way, a, e] * lower[way, c, e]
                lower[way, a, c] = math.sqrt(entry) if a == c else entry / lower[way, c, c]
                solved[way, a] -= (a != c) * lower[way, a, c] * solved[way, c]
            solved[way, a] /= lower[way, a, a]
            chance = max(counts[kin, size], 1e-300)
            logs[way] += 0.5 * solved[way, a] ** 2 + math.log(chance / lower[way, a, a])
            counts[kin, size] += 1
        for a in range(n):
            counts[classes[rivals[a]], choices[way, a]] -= 1
    way = int(math.log(rng.random()) < logs[1] - logs[0])
    for a in range(n - 1, -1, -1):
        solved[way, a] += rng.standard_normal()
        for c in range(a + 1, n):
            solved[way, a] -= lower[way, c, a] * solved[way, c]
        solved[way, a] /= lower[way, a, a]
        sizes[rivals[a]] = choices[way, a]
        counts[classes[rivals[a]], choices[way, a]] += 1
        _set(rivals[a], sds[way, a] * solved[way, a], state, slope, precision)


@kernel
def _set(d: int, value: float, state: Floats, slope: Floats, precision: Floats) -> None:
    change = value - state[d]
    if change != 0:
        state[d] = value
        for e in range(len(slope)):
            slope[e] -= change * precision[d, e]
