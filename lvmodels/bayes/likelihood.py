"""The observed variable of the PyMC model: one log-probability per person, from ML's graphs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph

from lvmodels.bayes import ops
from lvmodels.data.items import FAR, Items
from lvmodels.data.responses import Responses
from lvmodels.families import FAMILIES
from lvmodels.graphs import structure
from lvmodels.likelihood.choice import covarying_items
from lvmodels.likelihood.grid import Grid
from lvmodels.scoring.residuals import as_factors
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices

MARGINAL, CONDITIONAL, LATENT = "answers", "answers_given_latent", "latent"
#: What stands in the observed matrix where `answered` is false. PyMC would impute a NaN.
UNANSWERED = -1


def observe_normal(layout: Layout, theta: Any, sample: Responses) -> None:
    """Numeric items, with the factors integrated out exactly."""

    def logp(values: Any, means: Any, covs: Any, group: Any, answered: Any) -> Any:
        return ops.Normal()(means, covs, values, answered, group)[0]

    def draw(means: Any, covs: Any, group: Any, answered: Any) -> Any:
        noise = pm.Normal.dist(shape=answered.shape)
        return means[group] + (pt.linalg.cholesky(covs)[group] * noise[:, None]).sum(axis=-1)

    moments = _by_group(structure.implied_moments, layout, theta)
    _observe(MARGINAL, sample, moments, "(g,p),(g,p,p)", logp, draw)


def observe_on_grid(layout: Layout, theta: Any, sample: Responses, grid: Grid) -> None:
    """Ordinal or mixed items, with the factors integrated out on ML's kind of grid."""
    items, n_dimensions = layout.items, layout.n_first_order

    def logp(values: Any, slopes: Any, cuts: Any, group: Any, answered: Any) -> Any:
        predictor = sum(slopes[:, items.row_item, d, None] * x for d, x in enumerate(grid.nodes))
        bounds = (bound[..., None] for bound in _row_bounds(items, cuts))
        tables = _cells(
            items, items.row_item[:, None], predictor, items.row_level[:, None], *bounds
        )
        data = values, answered, group, items.first_row, items.ordinal
        return ops.Mixture()(tables, grid.log_weights, *data)[0]

    def draw(slopes: Any, cuts: Any, group: Any, answered: Any) -> Any:
        latent = pm.Normal.dist(shape=(group.shape[0], n_dimensions))
        return _draw_given(items, slopes, cuts, latent, group, answered)

    form = _by_group(partial(structure.own_standard_form, n_dimensions=n_dimensions), layout, theta)
    _observe(MARGINAL, sample, form, "(g,p,r),(g,p,k)", logp, draw)


def observe_given_latent(layout: Layout, theta: Any, sample: Responses) -> None:
    """Any items, given sampled standard normal values behind each person's factors."""
    items, covarying = layout.items, covarying_items(layout.pattern)
    names, shape = list(layout.factors[: layout.n_first_order]), layout.pattern.loadings.shape
    if len(covarying):
        names = [*layout.factors, *(f"{items.names[j]} residual" for j in covarying)]

    def graph(m: Matrices) -> tuple[Any, Any]:
        return structure.own_standard_form(as_factors(m, covarying, shape, pt), len(names))

    def logp(values: Any, slopes: Any, cuts: Any, latent: Any, group: Any, answered: Any) -> Any:
        rows = items.first_row + pt.switch(answered & items.ordinal, values, 0).astype("int64")
        predictor = _predictor(slopes, latent, group)
        bounds = [b[group[:, None], rows] for b in _row_bounds(items, cuts)]
        cells = partial(_cells, items, np.arange(len(items.names)), predictor)
        found = cells(pt.switch(items.ordinal, values, 0), *bounds)
        if not items.all_ordinal:
            found += ~items.ordinal * sum(cells(k, *bounds) * values**k for k in np.arange(1, 3))
        return (found * answered).sum(axis=1)

    pm.modelcontext(None).add_coord("dimension", names)
    latent = pm.Normal(LATENT, dims=("person", "dimension"))
    parameters = (*_by_group(graph, layout, theta), latent)
    signature = "(g,p,r),(g,p,k),(r)"
    _observe(CONDITIONAL, sample, parameters, signature, logp, partial(_draw_given, items))


def _cells(items: Items, item: np.ndarray, predictor: Any, answer: Any, *parameters: Any) -> Any:
    """Each cell's log-probability under its item's family."""
    logp = None
    for name, members in items.members.items():
        of_family = FAMILIES[name].logp(predictor, answer, *parameters)
        logp = of_family if logp is None else pt.switch(members[item], of_family, logp)
    return logp


def _by_group(graph: Callable[[Matrices], Any], layout: Layout, theta: Any) -> list[Any]:
    """A graph's outputs for every group, stacked on a first axis."""
    # Every entry of every matrix is given a place in one pool: theta, then the constants.
    fixed = np.array([placement.fixed for placement in layout.placements])
    constants, sources = np.unique(fixed, return_inverse=True)
    sources = sources + layout.n_free
    for own, placement in zip(sources, layout.placements, strict=True):
        own[placement.slots] = placement.sources
    pool = pt.concatenate([theta, constants])
    # A matrix without free entries stays a constant, which PyTensor folds away.
    stacks = [np.array(parts) for parts in zip(*map(layout.unflatten, sources), strict=True)]
    stacked = [
        pool[s] if (s < layout.n_free).any() else pt.as_tensor(constants[s - layout.n_free])
        for s in stacks
    ]
    if layout.n_groups == 1:
        return [output[None] for output in graph(Matrices(*(matrix[0] for matrix in stacked)))]
    one = Matrices(*(pt.tensor(shape=s.shape[1:]) for s in stacks))
    return vectorize_graph(list(graph(one)), dict(zip(one, stacked, strict=True)))


def _observe(
    name: str,
    sample: Responses,
    parameters: Any,
    signature: str,
    logp: Callable[..., Any],
    draw: Callable[..., Any],
) -> None:
    def dist(*arguments: Any) -> Any:
        *others, answered, _size = arguments
        return pt.switch(answered, draw(*others, answered), UNANSWERED)

    # As shared data the answers are no part of the compiled code, so new data reuse its cache.
    data = data_of(sample)
    pm.CustomDist(
        name,
        *parameters,
        pm.Data("group_code", data["group_code"], dims="person"),
        pm.Data("answered", data["answered"], dims=("person", "item")),
        dist=dist,
        logp=logp,
        signature=f"{signature},(),(p)->(p)",
        observed=pm.Data("codes", data["codes"], dims=("person", "item")),
        dims=("person", "item"),
    )


def data_of(sample: Responses) -> dict[str, np.ndarray]:
    """The values of the model's `pm.Data`."""
    return {
        "codes": np.where(sample.observed, sample.values, UNANSWERED),
        "answered": sample.observed,
        "group_code": sample.group,
    }


def _row_bounds(items: Items, cuts: Any) -> tuple[Any, Any]:
    """Groups x table rows: the lower cuts and the upper ones."""
    flat = cuts.reshape((cuts.shape[0], -1))
    places = items.row_parameters.T
    n_cuts = len(items.names) * items.n_cuts
    lower, upper = (flat[:, np.minimum(own, n_cuts - 1)] for own in places)
    return pt.switch(places[0] < n_cuts, lower, -FAR), pt.switch(places[1] < n_cuts, upper, FAR)


def _predictor(slopes: Any, latent: Any, group: Any) -> Any:
    if slopes.type.shape[0] == 1:
        return latent @ slopes[0].T
    return (slopes[group] * latent[:, None]).sum(axis=-1)


def _draw_given(items: Items, slopes: Any, cuts: Any, latent: Any, group: Any, mask: Any) -> Any:
    noise = pm.Normal.dist(shape=mask.shape)
    if (items.link_sd > 1).any():
        noise = pt.switch(items.link_sd > 1, pm.Logistic.dist(shape=mask.shape), noise)
    past = (_predictor(slopes, latent, group) + noise)[..., None] - cuts[group]
    categories = ((past > 0) & items.has_cut).sum(axis=-1).astype("float64")
    if items.all_ordinal:
        return categories
    # A numeric item's two cuts are at 0 and 1, so their distance is its unit.
    return pt.switch(items.ordinal, categories, past[..., 0] / (past[..., 0] - past[..., 1]))
