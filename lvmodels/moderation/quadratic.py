"""The log-likelihood as a quadratic in the coefficients, from people's gradients at one point.

Each column has its own information about the directions, since, say, few symptoms are seen in a
healthy group. Two columns' information overlaps by as much as the columns correlate.

Columns come in *blocks*, a covariate's each. The levels of a nominal one *partition* the people,
and share a free baseline: adding it to all of them changes nothing but what counts as unbiased.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.responses import Responses
from lvmodels.linalg import standardised

_SHRINKAGE = 30.0  # the people's worth of average information that a column's own is mixed with
_COLLINEAR = 0.02  # an eigenvalue of the columns' correlations below which gradients are doubted
_FULL, _AT_ONCE = 0.05, 16_384  # the share of people above which a column is dense; people


@dataclass(frozen=True)
class Blocks:
    """People x columns, with each column's block, and which blocks partition the people."""

    columns: sparse.csc_array
    weights: Floats
    block_of: Ints
    partitions: Mask
    is_average: Mask  # by column: whether the whole sample's information will do

    @cached_property
    def moments(self) -> tuple[Floats, Floats, sparse.csr_array, Floats]:
        """The columns' means and variances, and a `Quadratic`'s overlap and centres.

        A level's variance is not about its mean, since the baseline is free.
        """
        shares = self.weights / self.weights.sum()
        means, products = shares @ self.columns, cross_products(self.columns, shares)
        variances = products.diagonal() - (means * ~self.partitions[self.block_of]) ** 2
        sds = np.sqrt(variances)
        return means, variances, sparse.csr_array(products / sds / sds[:, None]), means / sds

    @cached_property
    def correlations(self) -> Floats:
        """Those of a `Quadratic`."""
        *_, overlap, centres = self.moments
        in_one = (self.block_of[:, None] == self.block_of) & self.partitions[self.block_of]
        return overlap.toarray() - np.outer(centres, centres) * ~in_one

    @cached_property
    def doubt(self) -> Floats:
        """Projects, in part, on the combinations in which columns stand in for each other."""
        values, vectors = np.linalg.eigh(self.correlations)
        return vectors * (1 - values / _COLLINEAR).clip(0, 1) @ vectors.T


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
        weights, columns, root_weights = sample.weights, blocks.columns, sample.weights**0.5
        # With the weights' roots in both factors, cross-products are symmetric and cost half.
        white, white_theta = (part * root_weights[:, None] for part in (by_direction, by_theta))
        whitener, root, _ = whitener_and_root(white.T @ white)
        theta_whitener, _, _ = whitener_and_root(white_theta.T @ white_theta)
        white, drift = white @ whitener, theta_gradient @ theta_whitener
        means, variances, overlap, centres = blocks.moments
        is_level, identity = blocks.partitions[blocks.block_of], np.eye(root.shape[1])
        gradient = (columns.T * root_weights) @ white - np.outer(means, root_weights @ white)
        information = variances[:, None, None] * identity
        usual_overlap = white.T @ white_theta
        for b in np.flatnonzero(~blocks.is_average):
            span = slice(*columns.indptr[b : b + 2])
            entries, rows = columns.data[span], columns.indices[span]
            rows = rows if len(rows) < len(white) else slice(None)
            theirs = white[rows] if is_level[b] else white[rows] * entries[:, None]
            people = variances[b] * weights.sum() / np.abs(entries).max() ** 2
            trust, seen = people / (people + _SHRINKAGE), theirs.T @ theirs
            if not is_level[b]:
                # Only an indicator has a mean, and its square is itself.
                seen = (1 - 2 * means[b]) * seen + means[b] ** 2 * identity
                with_theta = theirs.T @ white_theta[rows] - means[b] * usual_overlap
                with_theta = with_theta @ theta_whitener
                seen -= with_theta @ with_theta.T
                gradient[b] -= trust * with_theta @ drift
            information[b] += trust * (seen - information[b])
        effects = _design_effects(white, sample, columns, blocks.block_of)[blocks.block_of, None]
        lowers = np.linalg.cholesky(information / effects[:, None])
        gradient /= effects
        if blocks.doubt.any():  # there, the columns' differing information would fake a slope
            standard = np.linalg.solve(lowers, gradient[..., None])[..., 0]
            gradient -= np.matvec(lowers, blocks.doubt @ standard)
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
        return float(np.vdot(white, self.blocks.correlations @ white))


def cross_products(columns: sparse.sparray, weights: Floats) -> Floats:
    """The columns' weighted products. Dense arithmetic is far quicker for those that most have."""
    weighted = sparse.csc_array(columns * np.sqrt(weights)[:, None])
    is_full = np.diff(weighted.indptr) > _FULL * len(weights)
    full, thin = sparse.csr_array(weighted[:, is_full]), weighted[:, ~is_full]
    products = np.zeros((len(is_full), len(is_full)))
    products[~is_full] = (thin.T @ weighted).toarray()
    products[:, ~is_full] = products[~is_full].T
    for start in range(0, len(weights), _AT_ONCE):
        dense = full[start : start + _AT_ONCE].toarray()
        products[np.ix_(is_full, is_full)] += dense.T @ dense
    return products


def whitener_and_root(cross_product: Floats) -> tuple[Floats, Floats, Floats]:
    """W and R with W' C W = I and R R' = C, and the roots of the correlations' eigenvalues.

    They come from eigenvectors, which, unlike pivots, no rounding or reordering changes.
    """
    scaled, scale = standardised(cross_product)
    values, vectors = np.linalg.eigh(scaled)
    roots, vectors = np.sqrt(values[values > 1e-4]), vectors[:, values > 1e-4]
    sds = np.sqrt(cross_product.diagonal())
    return scale[:, None] * vectors / roots, sds[:, None] * vectors * roots, roots


def _design_effects(
    white: Floats, sample: Responses, columns: sparse.csc_array, block_of: Ints
) -> Floats:
    """By covariate: how many times weights and clusters inflate the variance of its gradient."""
    effects, weights = np.ones(block_of.max() + 1), sample.weights
    if not sample.is_complex:
        return effects
    white = white / np.sqrt(weights)[:, None]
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
