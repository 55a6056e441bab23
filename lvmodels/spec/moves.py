"""How the latent responses' moments would move with a parameter, even one that the model lacks."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from lvmodels.arrays import Floats
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.parameter import Parameter
from lvmodels.spec.paths import PathLayout


class Moves:
    """Each row moves the covariance by u v' + v u', and the mean by u times its `levels`.

    Arrays are rows x responses. The covariates' terms come after the items if they are `joint` with
    them. Otherwise they are given, and each row's level moves `by_term` from that at their means.
    """

    def __init__(self, layout: Layout, m: Matrices, rows: Sequence[Parameter], joint: bool) -> None:
        p, n = len(m.loadings), len(m.loadings) + len(m.paths)
        terms = np.arange(p + layout.n_latent if isinstance(layout, PathLayout) else n, n)
        seen = np.append(np.arange(p), terms) if joint else np.arange(p)
        # Every item and factor, as a sum of all the residuals and disturbances.
        reach = np.hstack([np.eye(n, p), m.total_effects()])
        residual_cov = block_diag(m.residual_cov, m.factor_cov)
        if not joint:
            residual_cov[np.ix_(terms, terms)] = 0.0
        means, cov = reach @ np.append(m.intercepts, m.factor_means), reach @ residual_cov @ reach.T
        place = {name: i for i, name in enumerate((*layout.items.names, *layout.factors))}
        ends = ((r.rhs, r.lhs) if r.op == "=~" else (r.lhs, r.rhs or r.lhs) for r in rows)
        to, source = np.array([(place[a], place[b]) for a, b in ends]).T
        ops = np.array([row.op for row in rows])
        is_path, halved = (ops == "=~") | (ops == "~"), np.where(to == source, 0.5, 1.0)
        effects = reach[seen].T
        self.u = effects[to]
        self.v = cov[:, seen][source] * is_path[:, None]
        self.v += effects[source] * (halved * (ops == "~~"))[:, None]
        self.levels = means[source] * is_path + (ops == "~1")
        self.by_term = reach[:, terms][source] * is_path[:, None]


def outer_rows(left: Floats, right: Floats) -> csr_array:
    """Each pair of rows' outer product, flat. Most have a single entry."""
    (n, p), (row, a) = left.shape, left.nonzero()
    products = left[row, a, None] * right[row]
    at, b = products.nonzero()
    starts = np.searchsorted(row[at], np.arange(n + 1))
    return csr_array((products[at, b], a[at] * p + b, starts), (n, p * p))
