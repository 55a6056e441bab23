"""The free vector as the posterior's named variables."""

import numpy as np
import xarray as xr

from lvmodels.arrays import Floats, Ints
from lvmodels.errors import ModelError
from lvmodels.spec.layout import Layout
from lvmodels.spec.parameter import Parameter

#: Each variable's dimension. Together they hold every free parameter once.
DIMS = {
    "loadings": "loading",
    "thresholds": "threshold",
    "intercepts": "intercept",
    "factor_means": "factor_mean",
    "variances": "variance",
    "covariances": "covariance",
}


def kind(row: Parameter, layout: Layout) -> str:
    """The variable that holds a parameter."""
    if row.op == "~~":
        return "variances" if row.lhs == row.rhs else "covariances"
    if row.op == "~1":
        return "factor_means" if row.lhs in layout.factors else "intercepts"
    return "loadings" if row.op == "=~" else "thresholds"


def first_rows(layout: Layout) -> list[Parameter]:
    """The first table row of each free parameter."""
    if layout.is_constrained:
        raise ModelError(
            "A posterior cannot honour linear constraints (==) other than ties and fixed values, "
            "as its priors are on single parameters. Use model.fit, or set the scale with std_lv."
        )
    first: dict[int, Parameter] = {}
    for row in layout.table:
        if row.free >= 0 and kind(first.setdefault(row.free, row), layout) != kind(row, layout):
            raise ModelError(
                f"{row.name} is tied to {first[row.free].name}, but parameters of different kinds "
                "cannot share a prior."
            )
    return [first[i] for i in range(layout.n_free)]


def places(layout: Layout) -> dict[str, Ints]:
    """Where in the free vector each of the model's variables goes."""
    kinds = np.array([kind(row, layout) for row in first_rows(layout)])
    return {name: np.flatnonzero(kinds == name) for name in DIMS if name in kinds}


def free_draws(layout: Layout, idata: xr.DataTree) -> Floats:
    """Chains x draws x free parameters."""
    posterior = idata.children["posterior"]
    theta = np.empty((posterior.sizes["chain"], posterior.sizes["draw"], layout.n_free))
    for name, at in places(layout).items():
        if name not in posterior or posterior[name].shape[2:] != at.shape:
            raise ModelError(f"The draws lack this model's {len(at)} {name}.")
        theta[..., at] = posterior[name].to_numpy()
    return theta
