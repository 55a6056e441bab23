"""Inverses and roots of symmetric matrices, whatever their variables' units and their rank."""

import numpy as np
from scipy.linalg import eigh, lapack

from lvmodels.arrays import Floats, Ints, Mask, kernel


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
    root = whitener(symmetric)
    if root.shape[1] == len(symmetric):
        return root @ root.T
    scaled, scale = standardised(symmetric)
    return np.linalg.pinv(scaled, 1e-12, hermitian=True) * scale * scale[:, None]


def flat_variables(symmetric: Floats, tolerance: float = 1e-10) -> Mask:
    """The variables that take part in a direction in which the matrix is not positive."""
    if not np.isfinite(symmetric).all():
        return np.ones(len(symmetric), bool)
    _, flat = eigh(correlations(symmetric), subset_by_value=(-np.inf, tolerance))
    return (flat**2).sum(axis=1) > 1e-4


def whitener(cross_product: Floats) -> Floats:
    """W with W' C W = I, leaving out the directions in which C is empty."""
    scaled, scale = standardised(cross_product)
    root, order, rank, _ = lapack.dpstrf(scaled.T, tol=1e-10, overwrite_a=True)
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
