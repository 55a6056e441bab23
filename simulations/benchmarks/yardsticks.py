"""How good anyone's item parameters are, judged with none of our own code."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, log_softmax, logit, logsumexp

from lvmodels.arrays import Floats

_NODES = np.linspace(-8, 8, 161)


def item_response_loss(answer: Mapping[str, Any], data: pd.DataFrame, task: str) -> float:
    """Minus the log-likelihood on 161 nodes; with guessing, less its default log prior.

    A partial credit item's intercepts are those of each category against the one before.
    """
    slopes = np.ravel(answer["slopes"])
    intercepts = np.reshape(answer["intercepts"], (len(slopes), -1))
    guesses, loss = np.zeros(len(slopes)), 0.0
    if task == "threepl":
        guesses = np.ravel(answer["guessing"]).clip(1e-6)
        loss += 0.5 * ((logit(guesses) + 1.4) ** 2).sum()
    for g, rows in data.groupby(data.get("group", np.zeros(len(data), int))):
        trait = answer.get("means", [0])[g] + np.sqrt(answer.get("variances", [1])[g]) * _NODES
        joint = np.tile(log_softmax(-(_NODES**2) / 2), (len(rows), 1))
        for j, item in enumerate(data.columns[: len(slopes)]):
            predictors = intercepts[j, :, None] + slopes[j] * trait
            joint += _log_chances(predictors, guesses[j], task)[rows[item]]
        loss -= logsumexp(joint, axis=1).sum()
    return loss


def _log_chances(predictors: Floats, guess: float, task: str) -> Floats:
    """Categories x nodes, from thresholds x nodes."""
    if task == "gpcm":
        return log_softmax(np.vstack([0 * _NODES, predictors.cumsum(axis=0)]), axis=0)
    above = guess + (1 - guess) * expit(predictors)
    return np.log(-np.diff(above, axis=0, prepend=1.0, append=0.0).clip(max=-1e-300))
