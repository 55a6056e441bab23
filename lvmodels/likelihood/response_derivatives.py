"""How people's marginal log-likelihoods move with the mean and covariance of the latent responses.

By Price's theorem, the gradient in the covariance is half the likelihood's second derivative in the
mean, over the likelihood. Both are posterior means, so a loading or a residual covariance has a
derivative at zero although the integrator makes no room for it.
"""

from collections.abc import Iterator

import numpy as np

from lvmodels.arrays import Floats, Ints
from lvmodels.likelihood.propagation import SiteIntegral
from lvmodels.likelihood.shared import SharedLikelihood
from lvmodels.spec.matrices import Matrices

_CELLS_AT_ONCE = 2**18


def response_derivatives(
    likelihood: SharedLikelihood, m: Matrices
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Runs of people, with their gradients in the responses' means and in their covariances."""
    integrator, items, nodes = likelihood.integrator, likelihood.items, likelihood.grid.nodes
    # The standard form has its own unit for each response, which shows in how the cuts move.
    moved = integrator.form(m._replace(intercepts=m.intercepts + 1))
    per_unit = (integrator.form(m).cuts - moved.cuts)[:, 0]
    sites, each = integrator.sites, np.arange(len(items.names))
    size = max(_CELLS_AT_ONCE // (len(each) * max(nodes.shape[1], len(each))), 1)
    for block, _, integral in likelihood.blocks():
        members = np.arange(*block.indices(len(likelihood.weights)))
        for start in range(0, len(members), size):
            run = slice(start, start + size)
            shares = integral.shares[:, run].swapaxes(0, 1)
            by_item = shares[:, sites] if integrator.n_sites > 1 else shares
            slopes, curvatures = likelihood.in_predictors(members[run])
            weighted = slopes * by_item
            first, second = weighted.sum(axis=2), weighted @ slopes.mT
            second[:, each, each] += np.vecdot(curvatures, by_item)
            if isinstance(integral, SiteIntegral):
                # Propagation links two sites linearly, so each slope is regressed on its own site.
                cov = integral.site_cov[run][:, sites[:, None], sites]
                with_site = weighted @ nodes[0] - first * (shares @ nodes[0])[:, sites]
                across = _outer(first) + cov * _outer(with_site / cov[:, each, each])
                second = np.where(sites[:, None] == sites, second, across)
            yield members[run], first * per_unit, second * np.outer(per_unit, per_unit / 2)


def _outer(vectors: Floats) -> Floats:
    return vectors[:, :, None] * vectors[:, None]
