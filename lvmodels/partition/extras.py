"""A subgroup's items restated at the root's extra parameters, so that the two can be compared.

Guessing trades off against an item's slope and location. Estimates of those differ between samples
far more than the curves do, unless guessing is held still.
"""

import numpy as np
from scipy.special import ndtri

from lvmodels.arrays import Floats
from lvmodels.data.items import Items
from lvmodels.graphs.structure import standard_form
from lvmodels.likelihood.cells import information_and_skew
from lvmodels.likelihood.form import Form
from lvmodels.scoring.priors import Normal
from lvmodels.spec.matrices import Matrices

#: Equally likely values of a standard normal trait.
TRAITS = ndtri(np.linspace(0.025, 0.975, 20))[None]
_STEPS, _LONGEST_STEP = 5, 0.5


def on_one_factor(m: Matrices, trait: Normal) -> Form:
    """Each item on the standardised combination of factors that it measures."""
    explained = np.vecdot(m.loadings @ trait.cov, m.loadings).clip(0)
    as_one_factor = m._replace(
        loadings=np.sqrt(explained)[:, None],
        intercepts=m.intercepts + m.loadings @ trait.mean,
        residual_var=np.abs(m.residual_var).clip(1e-9),
    )
    return Form(*standard_form(as_one_factor, np.zeros(1), np.eye(1)), m.extras)


def with_extras(items: Items, m: Matrices, trait: Normal, extras: Floats) -> Matrices:
    """The loadings and locations whose curves, with these extras, come nearest to the items' own.

    Each item's slope is stretched and its thresholds are shifted together, by Fisher scoring.
    """
    if np.array_equal(m.extras, extras):
        return m
    form = on_one_factor(m, trait)
    of_ordinal = items.ordinal[items.row_item, None]
    target = np.exp(np.where(of_ordinal, form.table(items, TRAITS).logp, -np.inf))
    stretch, shift = np.ones((len(extras), 1)), np.zeros((len(extras), 1))
    for _ in range(_STEPS):
        table = Form(form.slopes * stretch, form.cuts - shift, extras).table(items, TRAITS)
        predictors = form.slopes * stretch * TRAITS
        moves = np.stack([predictors, np.ones_like(predictors)], axis=1)  # by log stretch and shift
        gradient = np.matvec(moves, np.add.reduceat(target * table.slope, items.first_row))
        information = moves * information_and_skew(table)[0][:, None] @ moves.mT
        step = np.matvec(np.linalg.inv(information + 1e-6 * np.eye(2)), gradient)
        step = step.clip(-_LONGEST_STEP, _LONGEST_STEP)
        stretch, shift = stretch * np.exp(step[:, :1]), shift + step[:, 1:]
    moved = (stretch - 1) * (m.loadings @ trait.mean)[:, None]
    moved -= shift * np.sqrt(np.abs(m.residual_var))[:, None]
    return m._replace(loadings=m.loadings * stretch, thresholds=m.thresholds + moved, extras=extras)
