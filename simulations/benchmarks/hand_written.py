"""The PyMC model that one would write by hand: a sampled trait for each person and factor."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import lvmodels as lv
from lvmodels.bayes.priors import free_vector
from lvmodels.bayes.tensors import Tensors
from lvmodels.bayes.variables import Variables
from lvmodels.bayes.workspace import Workspace
from lvmodels.graphs.structure import cholesky_columns


def add_hand_written(scale: lv.Model, data: pd.DataFrame, trait_mean: Any = None) -> None:
    """Invariant logit items with equally many categories, each on one standardised factor.

    The priors are lvmodels' own. Only the two cuts around each answer are evaluated, which is
    several times as fast as `pm.OrderedLogistic`.
    """
    problem = scale.prepare(data)
    model, sample, layout = pm.modelcontext(None), problem.sample, problem.layout
    variables = Variables(Tensors(Workspace(), problem, problem.rows), scale.structure, {}, {})
    free_vector(variables, problem.solve().point.theta)
    n_items, n_factors = layout.pattern.loadings.shape
    trait = pm.Normal("z", shape=(len(sample), n_factors))  # mixes faster than if centred
    if n_factors > 1:
        upper = pt.zeros((n_factors, n_factors))[np.triu_indices(n_factors, 1)]
        upper = upper.set(model["covariances"])
        trait @= pt.stack(cholesky_columns(upper + upper.T + np.eye(n_factors), n_factors))
    if sample.n_groups > 1:
        mean = pt.concatenate([[0.0], model["factor_means"]])[sample.group, None]
        trait = mean + pt.concatenate([[1.0], model["factor_sd"]])[sample.group, None] * trait
    if trait_mean is not None:
        trait += trait_mean[:, None]
    predictor = trait @ (layout.pattern.loadings.T * model["loadings"])
    if layout.items.n_cuts == 1:
        logits = predictor - model["thresholds"]
        pm.Bernoulli("y", logit_p=logits, observed=sample.values.astype(int))
        return
    far = np.full((n_items, 1), 50.0)
    cuts = pt.concatenate([-far, model["thresholds"].reshape((n_items, -1)), far], axis=1).ravel()
    below = np.nan_to_num(sample.values).astype(int) + np.arange(n_items) * (
        layout.items.n_cuts + 2
    )
    chance = pt.sigmoid(predictor - cuts[below]) - pt.sigmoid(predictor - cuts[below + 1])
    pm.Potential("y", (pt.log(chance) * sample.observed).sum())
