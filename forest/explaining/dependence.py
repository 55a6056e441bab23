"""How the parameters change along one covariate."""

import numpy as np
import pandas as pd

from forest.scoring.ensemble import ROOT, Ensemble
from lvmodels import ModelError
from lvmodels.arrays import Floats
from lvmodels.errors import suggestion

_MOST_GRID_VALUES = 20
_MOST_PEOPLE = 5000


def partial_dependence(
    ensemble: Ensemble, covariate: str, data: pd.DataFrame | None
) -> pd.DataFrame:
    """See `GrownForest.partial_dependence`."""
    space, measurement = ensemble.space, ensemble.measurement
    if covariate not in space.names:
        raise ModelError(
            f"{covariate!r} is not a covariate of this forest.{suggestion(covariate, space.names)}"
        )
    c, numbers = space.names.index(covariate), ensemble.people(data).numbers
    values = _grid(numbers[c], space.covariates[c].kind == "nominal")
    weights = _leaf_weights(
        ensemble, numbers[:, :: 1 + numbers.shape[1] // _MOST_PEOPLE], c, values
    )
    estimates = measurement.parameter_values([ensemble.calibration(leaf) for leaf in weights])
    shares = np.array(list(weights.values())) / sum(weights.values())
    index = pd.Index([space.label(c, value) for value in values], name=covariate)
    return pd.DataFrame(shares.T @ estimates, index, measurement.parameters.index)


def _grid(numbers: Floats, is_nominal: bool) -> Floats:
    """A covariate's values, or some of its quantiles if it has many."""
    values = np.unique(numbers[~np.isnan(numbers)])
    if is_nominal or len(values) <= _MOST_GRID_VALUES:
        return values
    shares = np.linspace(0.025, 0.975, _MOST_GRID_VALUES)
    return np.unique(np.nanquantile(numbers, shares, method="nearest"))


def _leaf_weights(ensemble: Ensemble, numbers: Floats, c: int, values: Floats) -> dict[int, Floats]:
    """By leaf, its people times its trees if everyone had each of these values of covariate c."""
    trees, weights = ensemble.trees, {}
    fitted = [leaf for tier in ensemble.tiers for leaf in tier]
    for i, rows in trees.members(fitted, numbers, ignored=c):
        leaf = trees.leaves[i]
        weights[i] = np.full(len(values), len(rows) * len(leaf.trees), float)
        for condition in trees.nodes[leaf.node].rule:
            if condition.covariate == c:
                weights[i] *= condition.holds(values)
    in_no_leaf = sum(weights.values(), np.zeros(len(values))) == 0
    weights[ROOT] = 1.0 * in_no_leaf
    return {leaf: weight for leaf, weight in weights.items() if weight.any()}
