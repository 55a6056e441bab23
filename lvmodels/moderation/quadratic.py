"""The log-likelihood as a quadratic in the coefficients, from people's gradients at one point.

Each column has its own information about the directions, since, say, few symptoms are seen in a
healthy group. Two columns' information overlaps by as much as the columns correlate.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lvmodels.arrays import Floats, Ints
from lvmodels.data.responses import Responses
from lvmodels.linalg import standardised
from lvmodels.moderation.basis import Basis

_SHRINKAGE = 30.0  # the people's worth of average information that a column's own is mixed with


class Quadratic(NamedTuple):
    """Net of the model's own parameters. With w[b] = roots[b]' change[b], the log-likelihood is

    sum(gradient * change) - sum(correlation[b, c] w[b] . w[c]) / 2,

    where correlation = overlap - outer(centres, centres).
    """

    gradient: Floats  # columns x directions
    roots: Floats  # columns x directions x rank
    overlap: sparse.csr_array  # columns x columns
    centres: Floats

    @classmethod
    def of(
        cls, by_direction: Floats, by_theta: Floats, theta_gradient: Floats, sample: Responses,
        basis: Basis, columns: sparse.csr_array,
    ) -> Quadratic:  # fmt: skip
        """From each person's gradients, and the objective's own in the free parameters."""
        weights, total = sample.weights, sample.weights.sum()
        whitener, root = _whitener_and_root(by_direction, weights)
        white, theta_whitener = by_direction @ whitener, _whitener_and_root(by_theta, weights)[0]
        white_theta, drift = by_theta @ theta_whitener, theta_gradient @ theta_whitener
        weighted, means = sparse.csc_array(columns * weights[:, None]), basis.means
        products = weighted.T @ columns / total
        variances, identity = products.diagonal() - means**2, np.eye(root.shape[1])
        gradient = weighted.T @ white - means[:, None] * (weights @ white)
        information = variances[:, None, None] * identity
        usual_overlap = white.T @ (white_theta * weights[:, None])
        for b in np.flatnonzero(np.array(basis.shapes) != "bend"):  # a bend has the average
            span = slice(*weighted.indptr[b : b + 2])
            rows, entries = (
                weighted.indices[span],
                weighted.data[span] / weights[weighted.indices[span]],
            )
            # Only an indicator has a mean, and its square is itself.
            levered = white[rows].T * weighted.data[span]
            alone = levered * (entries - 2 * means[b]) @ white[rows] + means[b] ** 2 * identity
            with_theta = levered @ white_theta[rows] - means[b] * usual_overlap
            people = variances[b] * total / np.abs(entries).max() ** 2
            trust = people / (people + _SHRINKAGE)
            information[b] += trust * (alone - with_theta @ with_theta.T - information[b])
            gradient[b] -= trust * with_theta @ drift
        effects = _design_effects(white, sample, columns, basis.term_of)[basis.term_of]
        roots = root @ np.linalg.cholesky(information / effects[:, None, None])
        unit = sparse.diags_array(variances**-0.5)
        overlap = sparse.csr_array(unit @ products @ unit)
        return cls(gradient @ root.T / effects[:, None], roots, overlap, means / np.sqrt(variances))

    def length(self, change: Floats) -> float:
        """The squared length of a change in the coefficients, in standard errors."""
        white = np.vecmat(change, self.roots)
        return float(np.vdot(white, self.overlap @ white) - ((self.centres @ white) ** 2).sum())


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
    white: Floats, sample: Responses, columns: sparse.csr_array, term_of: Ints
) -> Floats:
    """By covariate: how many times weights and clusters inflate the variance of its gradient."""
    effects, weights = np.ones(term_of.max() + 1), sample.weights
    if not sample.is_complex:
        return effects
    cluster = np.arange(len(sample)) if sample.cluster is None else sample.cluster
    sizes, centred = np.vecdot(white, white), white - weights @ white / weights.sum()
    for term in range(len(effects)):
        entries = sparse.coo_array(columns[:, term_of == term])
        people, values = entries.row, entries.data * weights[entries.row]
        cells = np.unique(cluster[people] * entries.shape[1] + entries.col, return_inverse=True)[1]
        totals = (
            sparse.csr_array((values, (cells, people)), (cells.max() + 1, len(sample))) @ centred
        )
        effects[term] = (totals**2).sum() / (values * entries.data @ sizes[people])
    return np.maximum(effects, 1.0)
