"""The log-likelihood as a quadratic in the coefficients, from people's gradients at one point.

Each column has its own information about the directions, since, say, few symptoms are seen in a
healthy group. Two columns' information overlaps by as much as the columns correlate.

Columns come in *blocks*, a covariate's each. The levels of a nominal one *partition* the people,
and share a free baseline: adding it to all of them changes nothing but what counts as unbiased.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.responses import Responses
from lvmodels.linalg import standardised

_SHRINKAGE = 30.0  # the people's worth of average information that a column's own is mixed with
_COLLINEAR = 0.02  # an eigenvalue of the columns' correlations below which gradients are doubted


class Blocks(NamedTuple):
    """People x columns, with each column's block, and which blocks partition the people."""

    columns: sparse.csr_array
    block_of: Ints
    partitions: Mask
    is_average: Mask  # by column: whether the whole sample's information will do


class Quadratic(NamedTuple):
    """Net of the model's own parameters. With w[b] = roots[b]' change[b], the log-likelihood is

    sum(gradient * change) - sum(correlation[b, c] w[b] . w[c]) / 2,

    where correlation = overlap - outer(centres, centres), but is the identity within a partition.
    """

    gradient: Floats  # columns x directions
    roots: Floats  # columns x directions x rank
    overlap: sparse.csr_array  # columns x columns
    centres: Floats
    blocks: Blocks
    design_effects: Floats  # by column; the log-likelihood is divided by them

    @classmethod
    def of(
        cls, by_direction: Floats, by_theta: Floats, theta_gradient: Floats, sample: Responses,
        blocks: Blocks,
    ) -> Quadratic:  # fmt: skip
        """From each person's gradients, and the objective's own in the free parameters."""
        weights, total, columns = sample.weights, sample.weights.sum(), blocks.columns
        whitener, root = _whitener_and_root(by_direction, weights)
        white, theta_whitener = by_direction @ whitener, _whitener_and_root(by_theta, weights)[0]
        white_theta, drift = by_theta @ theta_whitener, theta_gradient @ theta_whitener
        weighted = sparse.csc_array(columns * weights[:, None])
        means, products = weighted.sum(axis=0) / total, weighted.T @ columns / total
        is_level, identity = blocks.partitions[blocks.block_of], np.eye(root.shape[1])
        removed = means * ~is_level
        variances = products.diagonal() - removed**2
        gradient = weighted.T @ white - means[:, None] * (weights @ white)
        information = variances[:, None, None] * identity
        usual_overlap = white.T @ (white_theta * weights[:, None])
        for b in np.flatnonzero(~blocks.is_average):
            span = slice(*weighted.indptr[b : b + 2])
            rows, theirs = weighted.indices[span], white[weighted.indices[span]]
            entries, levered = weighted.data[span] / weights[rows], theirs.T * weighted.data[span]
            people = variances[b] * total / np.abs(entries).max() ** 2
            trust = people / (people + _SHRINKAGE)
            # Only an indicator has a mean, and its square is itself.
            seen = levered * (entries - 2 * removed[b]) @ theirs + removed[b] ** 2 * identity
            if not is_level[b]:
                with_theta = levered @ white_theta[rows] - means[b] * usual_overlap
                seen -= with_theta @ with_theta.T
                gradient[b] -= trust * with_theta @ drift
            information[b] += trust * (seen - information[b])
        effects = _design_effects(white, sample, columns, blocks.block_of)[blocks.block_of, None]
        lowers = np.linalg.cholesky(information / effects[:, None])
        unit = sparse.diags_array(variances**-0.5)
        overlap, centres = sparse.csr_array(unit @ products @ unit), means / np.sqrt(variances)
        gradient /= effects
        # Where columns stand in for each other, their differing information would fake a slope.
        values, vectors = np.linalg.eigh(_correlations(overlap, centres, blocks))
        if values[0] < _COLLINEAR:
            doubt = vectors * (1 - values / _COLLINEAR).clip(0, 1) @ vectors.T
            standard = np.linalg.solve(lowers, gradient[..., None])[..., 0]
            gradient -= np.matvec(lowers, doubt @ standard)
        return cls(gradient @ root.T, root @ lowers, overlap, centres, blocks, effects)

    def length(self, change: Floats, as_sampled: bool = True) -> float:
        """The squared length of a change in the coefficients, in standard errors.

        Those allow for weights and clusters, unless `as_sampled` is false.
        """
        change = change * (1.0 if as_sampled else np.sqrt(self.design_effects))
        for block in np.flatnonzero(self.blocks.partitions):
            levels = self.blocks.block_of == block
            change[levels] -= self.centres[levels] ** 2 @ change[levels]
        white = np.vecmat(change, self.roots)
        return float(np.vdot(white, _correlations(self.overlap, self.centres, self.blocks) @ white))


def _correlations(overlap: sparse.csr_array, centres: Floats, blocks: Blocks) -> Floats:
    block_of = blocks.block_of
    in_one_partition = (block_of[:, None] == block_of) & blocks.partitions[block_of]
    return overlap.toarray() - np.outer(centres, centres) * ~in_one_partition


def _whitener_and_root(gradients: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """W and R with W' C W = I and R R' = C, for the gradients' cross-product C.

    They come from eigenvectors, which, unlike pivots, no rounding or reordering changes.
    """
    cross_product = gradients.T @ (gradients * weights[:, None])
    scaled, scale = standardised(cross_product)
    values, vectors = np.linalg.eigh(scaled)
    roots, vectors = np.sqrt(values[values > 1e-4]), vectors[:, values > 1e-4]
    sds = np.sqrt(cross_product.diagonal())
    return scale[:, None] * vectors / roots, sds[:, None] * vectors * roots


def _design_effects(
    white: Floats, sample: Responses, columns: sparse.csr_array, block_of: Ints
) -> Floats:
    """By covariate: how many times weights and clusters inflate the variance of its gradient."""
    effects, weights = np.ones(block_of.max() + 1), sample.weights
    if not sample.is_complex:
        return effects
    cluster = np.arange(len(sample)) if sample.cluster is None else sample.cluster
    sizes, centred = np.vecdot(white, white), white - weights @ white / weights.sum()
    for term in range(len(effects)):
        entries = sparse.coo_array(columns[:, block_of == term])
        people, values = entries.row, entries.data * weights[entries.row]
        cells = np.unique(cluster[people] * entries.shape[1] + entries.col, return_inverse=True)[1]
        totals = (
            sparse.csr_array((values, (cells, people)), (cells.max() + 1, len(sample))) @ centred
        )
        effects[term] = (totals**2).sum() / (values * entries.data @ sizes[people])
    return np.maximum(effects, 1.0)
