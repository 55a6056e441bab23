"""Propagation for people with any effects. Like `effects`, this runs on PyTensor and NumPy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lvmodels.bayes import ops
from lvmodels.bayes.effects import Effects, Sites, site_stretch
from lvmodels.data.items import Items
from lvmodels.likelihood.propagation import Propagation, SiteIntegral


class OnSites(NamedTuple):
    """The `integral` on `nodes`, for sites with each person's `means` and their class's `covs`."""

    integral: SiteIntegral
    nodes: Any
    means: Any
    covs: Any
    classes: Any


def integrate(
    sites: Propagation, form: Sites, effects: Effects, values: Any, group: Any,
    table_at: Callable[[Any], Any], xp: Any, n_nodes: int = 0,
) -> OnSites:  # fmt: skip
    """`table_at` turns groups x items x points of the predictors into the groups' tables.

    Without `n_nodes`, the nodes follow the items' steepness.
    """
    items, stretch = sites.items, site_stretch(sites, effects)
    means = xp.zeros((group.shape[0], sites.n_sites))
    means += form.readings.shifts(effects, group, stretch)
    covs, classes = form.readings.covs(effects, group, xp, stretch)
    information, further = form.information(sites, effects), form.outliers(items, values, group, xp)
    nodes, blur = ops.NodesInRow.on(xp)(
        information, form.correlations, means, covs, classes, further, np.array(n_nodes)
    )
    selected = design(items, values, group, xp)
    if effects.has_personal_items:
        lines = form.lines(sites, effects, group)
        knots = ops.Knots.on(xp)(*lines, nodes, items.most_information, items.ordinal)
        curves = table_at(xp.broadcast_to(knots, (form.slopes.shape[0], *knots.shape)))
        columns = column_items(items), sites.column_sites
        inputs = ops.AlongLines.on(xp)(curves, *lines, knots, nodes, *selected, *columns)
    else:
        inputs = table_at(form.slopes[..., None] * nodes), *selected, sites.column_sites
    priors = means, covs + blur[0] * np.eye(sites.n_sites), classes
    op = ops.OneSite if sites.n_sites == 1 else ops.BySites
    parts = op.on(xp)(inputs[0], *priors, *inputs[1:], nodes)
    return OnSites(SiteIntegral(*parts), nodes, *priors)


def design(items: Items, values: Any, group: Any, xp: Any) -> Any:
    """The rows of the groups' tables that each person's answers select, and their amounts."""
    n_rows = np.array(len(items.row_item))
    return ops.Design.on(xp)(values, group, items.first_row, items.ordinal, n_rows)


def column_items(items: Items) -> np.ndarray:
    """The item of each column of a design."""
    return np.repeat(np.arange(len(items.names)), np.where(items.ordinal, 1, 3))
