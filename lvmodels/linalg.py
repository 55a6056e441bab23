"""Inverses and roots of symmetric matrices, whatever their variables' units and their rank."""

import numpy as np
from scipy.linalg import eigh, lapack

from lvmodels.arrays import Floats, Ints, Mask, kernel

_FEWEST_FOR_BLOCKS = 400  # variables, below which it does not pay to look for them
_RANK_TOLERANCE = 1e-10


@kernel
def standardised(symmetric: Floats) -> tuple[Floats, Floats]:
    """The matrix scaled to a unit diagonal, and the scale; both are 0 where the diagonal is."""
    size = len(symmetric)
    scaled, scale = np.empty((size, size)), np.zeros(size)
    for a in range(size):
        if abs(symmetric[a, a]) > 1e-250:
            scale[a] = abs(symmetric[a, a]) ** -0.5
    for a in range(size):
        for b in range(size):
            scaled[a, b] = symmetric[a, b] * scale[a] * scale[b]
    return scaled, scale


def correlations(cov: Floats) -> Floats:
    """A covariance matrix as correlations."""
    return standardised(cov)[0]


def inverse(symmetric: Floats) -> Floats:
    """The inverse, or the pseudo-inverse if singular."""
    regular, rank = generalised_inverse(symmetric)
    if rank == len(symmetric):
        return regular
    scaled, scale = standardised(symmetric)
    return np.linalg.pinv(scaled, 1e-12, hermitian=True) * scale * scale[:, None]


def generalised_inverse(cross_product: Floats) -> tuple[Floats, int]:
    """The inverse among the variables that the others do not determine, and their number."""
    if (by_blocks := inverse_by_blocks(cross_product)) is not None:
        return by_blocks, len(by_blocks)
    root = whitener(cross_product)
    return root @ root.T, root.shape[1]


def inverse_by_blocks(symmetric: Floats) -> Floats | None:
    """The inverse of a large, positive definite matrix of blocks that meet only in a few shared
    variables, as groups' parameters do. None for any other.
    """
    if len(symmetric) < _FEWEST_FOR_BLOCKS:
        return None
    from scipy.sparse.csgraph import connected_components

    linked = symmetric != 0
    counts = linked.sum(axis=1)
    if counts.sum() > linked.size / 2:
        return None
    shared = np.flatnonzero(counts > len(counts) / 2)
    linked[shared] = linked[:, shared] = False
    labels = connected_components(linked, directed=False)[1]
    labels[shared] = -1
    # Each block is eliminated, which leaves the shared variables with their Schur complement.
    following, blocks = np.zeros((len(symmetric), len(shared))), []
    following[shared] = np.eye(len(shared))
    for label in np.unique(labels[labels >= 0]):
        at = np.flatnonzero(labels == label)
        root = whitener(symmetric[np.ix_(at, at)])
        if root.shape[1] < len(at):
            return None
        blocks.append((at, root @ root.T))
        following[at] = -root @ (root.T @ symmetric[np.ix_(at, shared)])
    root = whitener(symmetric[shared] @ following)
    unexplained = np.vecdot(root, root) * symmetric.diagonal()[shared] * _RANK_TOLERANCE < 1
    if root.shape[1] < len(shared) or not unexplained.all():
        return None
    root = following @ root
    total = root @ root.T
    for at, block in blocks:
        total[np.ix_(at, at)] += block
    return total


def flat_variables(symmetric: Floats, tolerance: float = 1e-10) -> Mask:
    """The variables that take part in a direction in which the matrix is not positive."""
    if not np.isfinite(symmetric).all():
        return np.ones(len(symmetric), bool)
    lowered = correlations(symmetric)
    lowered.flat[:: len(lowered) + 1] -= tolerance
    if inverse_by_blocks(lowered) is not None or not lapack.dpotrf(lowered.T, overwrite_a=True)[1]:
        return np.zeros(len(symmetric), bool)
    _, flat = eigh(correlations(symmetric), subset_by_value=(-np.inf, tolerance))
    return (flat**2).sum(axis=1) > 1e-4


def row_root(rows: Floats) -> Floats:
    """At most as many rows as columns, with the same cross-product."""
    if len(rows) <= rows.shape[1]:
        return rows
    scaled, scale = standardised(rows.T @ rows)
    root, order, rank, _ = lapack.dpstrf(scaled.T, overwrite_a=True)
    return np.triu(root[:rank])[:, np.argsort(order)] / np.where(scale > 0, scale, np.inf)


def whitener(cross_product: Floats) -> Floats:
    """W with W' C W = I, leaving out the directions in which C is empty."""
    if not len(cross_product):
        return np.zeros((0, 0))
    scaled, scale = standardised(cross_product)
    root, order, rank, _ = lapack.dpstrf(scaled.T, tol=_RANK_TOLERANCE, overwrite_a=True)
    if not rank:
        return np.zeros((len(scale), 0))
    return _unpivoted(lapack.dtrtri(root[:rank, :rank], overwrite_c=True)[0].T, order, scale)


def column_dots(one: Floats, other: Floats) -> Floats:
    """Each column's dot product with its counterpart."""
    return np.einsum("ij,ij->j", one, other)


def column_basis(matrix: Floats) -> Floats:
    """Orthonormal columns that span the same space."""
    return matrix @ whitener(matrix.T @ matrix)


@kernel
def _unpivoted(lower: Floats, order: Ints, scale: Floats) -> Floats:
    """The transposed triangle, with its rows in their own places and units. `order` is 1-based."""
    in_order = np.zeros((len(scale), len(lower)))
    for a in range(len(lower)):
        row = order[a] - 1
        for b in range(a, len(lower)):
            in_order[row, b] = lower[b, a] * scale[row]
    return in_order
