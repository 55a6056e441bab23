"""Each person's log-likelihood and replicated answers at each draw, in the form that ArviZ takes.

The core computes them directly, so nothing is compiled for a model.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from lvmodels.arrays import Floats, Ints
from lvmodels.bayes import free, kernels
from lvmodels.bayes.draws import Draws
from lvmodels.bayes.effects import Effects
from lvmodels.bayes.regressions import plain
from lvmodels.bayes.traits import PersonalIntegral, new_answers
from lvmodels.data.responses import distinct_patterns
from lvmodels.errors import ModelError
from lvmodels.graphs.structure import implied_moments
from lvmodels.likelihood import choice
from lvmodels.likelihood.gaussian import normal_logliks
from lvmodels.likelihood.mixture import Design
from lvmodels.likelihood.quadrature import Quadrature
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.paths import PathLayout


def log_likelihoods(draws: Draws, method: str | None = None) -> xr.Dataset:
    """By chain, draw and person. The `method` "grid" asks for one even in three dimensions."""
    problem, name = draws.problem, free.scoped(draws.scope, free.MARGINAL)
    loglik = _logliks(draws, range(len(draws.flat)), method).reshape(*draws.theta.shape[:2], -1)
    person, posterior = free.scoped(draws.scope, "person"), draws.idata["posterior"]
    coords = {dim: posterior[dim].to_numpy() for dim in ("chain", "draw")}
    coords[person] = free.person_labels(problem.data)[problem.rows]
    return xr.Dataset({name: (tuple(coords), loglik)}, coords)


def loo(draws: Draws, **options: Any) -> Any:
    """See `Posterior.loo`."""
    import arviz as az

    name = free.scoped(draws.scope, free.MARGINAL)
    group: Any = draws.idata.children.get("log_likelihood", {})
    stored = group.get(name)
    # PyMC's own has no labels, and may have people without answers.
    is_ours = stored is not None and stored.dims[-1] == free.scoped(draws.scope, "person")
    if not is_ours:
        _require_marginal(draws)
    loglik = stored.to_dataset(name=name) if is_ours else log_likelihoods(draws)
    # ArviZ would find the effective size of each person's every variable.
    posterior = draws.idata["posterior"].to_dataset().drop_vars(draws.by_person)
    tree = {"posterior": posterior, "log_likelihood": loglik}
    return az.loo(xr.DataTree.from_dict(tree), **options)


def predictive_tree(draws: Draws, count: int, rng: np.random.Generator) -> xr.DataTree:
    """See `Posterior.predictive`. The draws that it takes stand as one chain."""
    _require_marginal(draws)
    problem, places = draws.problem, draws.spaced(count)
    sample, labels = problem.sample, free.person_labels(problem.data)[problem.rows]
    replicated = np.empty((1, len(places), *sample.values.shape))
    for answers, d in zip(replicated[0], places, strict=True):
        effects = draws.effects_at(d).of_people(problem.rows)
        answers[:] = new_answers(problem.layout, draws.flat[d], effects, sample.group, rng)
    loglik = _logliks(draws, places, None)[None]
    groups = {n: xr.Dataset() for n in ("observed_data", "posterior_predictive", "log_likelihood")}
    for j, item in enumerate(problem.codebook.names):
        given, categories = sample.observed[:, j], problem.codebook.categories.get(item)
        parts = sample.values[given, j], replicated[:, :, given, j]
        answers = [_in_own_codes(part, categories) for part in parts]
        for group, part in zip(groups.values(), [*answers, loglik[..., given]], strict=True):
            dims = ("chain", "draw", f"{item}_person")[-part.ndim :]
            group[item] = xr.DataArray(part, {dims[-1]: labels[given]}, dims)
    groups["posterior"] = xr.Dataset(
        {"free": (("chain", "draw", "parameter"), draws.flat[None, places])}
    )
    for name in groups.keys() - {"observed_data"}:
        groups[name] = groups[name].assign_coords(chain=[0], draw=range(len(places)))
    return xr.DataTree.from_dict(groups)


def _logliks(draws: Draws, places: Sequence[int], method: str | None) -> Floats:
    """Draws x people with an answer."""
    problem, layout = draws.problem, draws.problem.layout
    loglik = np.empty((len(places), len(problem.rows)))
    for g, people in problem.sample.group_rows.items():
        of_group = _loglik_function(
            layout, problem.sample.values[people], draws.effects_at(0), method
        )
        for row, d in zip(loglik, places, strict=True):
            effects = draws.effects_at(d).of_people(draws.fitted[g])
            row[people] = of_group(
                effects.on_group(plain(layout, layout.matrices(draws.flat[d], g)), g), effects
            )
    return loglik


def _loglik_function(
    layout: Layout, values: Floats, effects: Effects, method: str | None
) -> Callable[[Matrices, Effects], Floats]:
    """One group's log-likelihoods at any draw, with all that draws share done once."""
    items, one_class = layout.items, np.zeros(len(values), int)
    if effects.is_personal or isinstance(layout, PathLayout):
        return lambda m, effects: PersonalIntegral(items, m, effects, values).integral.loglik
    if not items.any_ordinal:
        patterns = kernels.missing_patterns(values, one_class)

        def closed_form(m: Matrices, _: Effects) -> Floats:
            mean, cov = implied_moments(m)
            return normal_logliks(values - mean, cov[None], one_class, *patterns)[0]

        return closed_form
    distinct, places = distinct_patterns(items, values)
    spread: Ints | slice = slice(None) if places is None else places
    most_on_grid = choice.MOST_ON_GRID if method == "grid" else choice.MOST_ON_SEARCHED_GRID
    integrator = choice.integrator(items, layout.pattern, values, most_on_grid)
    if not isinstance(integrator, Quadrature):
        return lambda m, effects: PersonalIntegral(items, m, effects, distinct).integral.loglik[
            spread
        ]
    design = Design.of(items, distinct)

    def on_grid(m: Matrices, _: Effects) -> Floats:
        form = integrator.form(m)
        if (grid := integrator.grid(form)) is None:
            return np.full(len(values), -np.inf)
        return integrator.integrate(design, form.table(items, grid.nodes).logp, form, grid).loglik[
            spread
        ]

    return on_grid


def _require_marginal(draws: Draws) -> None:
    signs = {"posterior": free.LATENT, "observed_data": free.CONDITIONAL}
    is_sampled = any(
        free.scoped(draws.scope, name) in draws.idata.children.get(group, ())
        for group, name in signs.items()
    )
    if is_sampled or not draws.problem.has_data:
        raise ModelError(
            "This needs each person's marginal log-likelihood, which is not to be had where the "
            "factors are sampled, or the draws were saved without the data."
        )


def _in_own_codes(values: Floats, categories: Sequence[Any] | None) -> np.ndarray:
    if categories is None:
        return values
    codes = np.array(categories)
    are_whole = codes.dtype.kind in "iuf" and not (codes % 1).any()
    return codes.astype(int)[values.astype(int)] if are_whole else values.astype(int)
