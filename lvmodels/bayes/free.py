"""The free vector as the posterior's named variables."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from lvmodels.arrays import Floats, Ints
from lvmodels.errors import ModelError
from lvmodels.spec.ladder import Ladder
from lvmodels.spec.layout import Layout
from lvmodels.spec.parameter import Parameter

#: The variable that holds a moderated model's coefficients.
COEFFICIENTS = "moderation"
#: The observed variable, with the factors integrated out and with them sampled.
MARGINAL, CONDITIONAL = "answers", "answers_given_latent"
#: Sampled factors, and the standard normal values behind them.
TRAIT, LATENT = "trait", "latent"
#: Each variable's dimension. With one for each kind of a family's extra parameters, such as
#: `logit_guess`, they hold every free parameter once.
DIMS = {
    "loadings": "loading",
    "regressions": "regression",
    "thresholds": "threshold",
    "intercepts": "intercept",
    "factor_means": "factor_mean",
    "variances": "variance",
    "covariances": "covariance",
}


def dimension(name: str) -> str:
    """The dimension of one of the model's variables."""
    return DIMS.get(name, f"{name}_of")


def scoped(scope: str, name: str) -> str:
    """A variable's or dimension's name within a named `pm.Model`."""
    return f"{scope}::{name}" if scope else name


def person_labels(data: pd.DataFrame) -> pd.Index:
    """The data's index; the rows' positions unless it is unique and plain."""
    plain = data.index.is_unique and data.index.inferred_type in ("integer", "string")
    return data.index.rename(None) if plain else pd.RangeIndex(len(data))


def kind(row: Parameter, layout: Layout) -> str:
    """The variable that holds a parameter."""
    if row.is_extra:
        return row.rhs
    if row.op == "~~":
        return "variances" if row.lhs == row.rhs else "covariances"
    if row.op == "~1":
        return "factor_means" if row.lhs in layout.factors else "intercepts"
    return {"=~": "loadings", "~": "regressions", "|": "thresholds"}[row.op]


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
    kinds = [kind(row, layout) for row in first_rows(layout)]
    names = [name for name in dict.fromkeys([*DIMS, *kinds]) if name in kinds]
    return {name: np.flatnonzero(np.array(kinds) == name) for name in names}


def variable_names(layout: Layout) -> list[str]:
    """The variables that hold free parameters, and the random variables that lead to them."""
    ladder, held, rows = Ladder.of(layout), places(layout), first_rows(layout)
    is_factors = [rows[i].lhs in layout.factors for i in held.get("variances", ())]
    exists = {
        "item_locations": ladder.locations,
        "threshold_gaps": ladder.gaps,
        "factor_sd": any(is_factors),
        "residual_sd": not all(is_factors),
        "correlations_z": "covariances" in held,
    }
    return [*held, *(name for name in exists if exists[name])]


def free_draws(layout: Layout, idata: xr.DataTree, scope: str = "") -> Floats:
    """Chains x draws x free parameters."""
    posterior = idata.children["posterior"]
    theta = np.empty((posterior.sizes["chain"], posterior.sizes["draw"], layout.n_free))
    for name, at in places(layout).items():
        draws = posterior.get(scoped(scope, name))
        if draws is None or math.prod(draws.shape[2:]) != len(at):
            raise ModelError(f"The draws lack this model's {len(at)} {scoped(scope, name)}.")
        theta[..., at] = draws.to_numpy().reshape(*theta.shape[:2], -1)
    return theta
