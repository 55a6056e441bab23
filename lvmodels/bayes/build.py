"""A model and its data as an ordinary `pm.Model`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from lvmodels.bayes.answers import Method, Recipe, data_of, observe
from lvmodels.bayes.covariate_model import CovariateModel
from lvmodels.bayes.free import CONDITIONAL, LATENT, MARGINAL, TRAIT, person_labels
from lvmodels.bayes.likelihood import Likelihood, latent_names, stacked_matrices
from lvmodels.bayes.methods import choose_method, node_counts, rough_estimates
from lvmodels.bayes.priors import free_vector
from lvmodels.bayes.regressions import covariate_effects
from lvmodels.bayes.tensors import Tensors
from lvmodels.bayes.variables import Priors, Variables
from lvmodels.bayes.workspace import Workspace
from lvmodels.compiling import in_float64
from lvmodels.errors import ModelError
from lvmodels.problem import Problem
from lvmodels.spec.paths import PathLayout
from lvmodels.spec.structure import Structure


@dataclass(frozen=True, eq=False)
class Options:
    """The options of `Model.to_pymc`, which `Model.sample` takes too.

    A tensor by person has a row for each row of the data, in their order.

    Parameters
    ----------
    priors
        ``(mean, sd)`` of a normal, or any PyMC ``.dist()``, under the names that `Model.fit` takes
        or those of the random variables, as in ``{"loadings": pm.LogNormal.dist(0, 0.5)}``.
    parameters
        Your own tensors in place of the model's variables, as in ``{"item_locations": b}``.
    trait_mean, trait_sd
        ``{factor: tensor by person}``, added to the factor's mean and multiplying its SD.
    item_shift, item_slope
        Added to each item's linear predictor, and multiplying its loadings. A tensor by item, by
        group and item, or by person and item; or ``{item: tensor by person}``.
    integrate
        False samples the factors, as the variable ``trait``. By default they are integrated out,
        unless that would be inaccurate; True then takes a slow grid, or refuses.
    nodes
        A fixed number of nodes per factor. By default they follow the items' steepness at each
        step. Up to three factors with independent residuals are then integrated on a full grid.
    """

    priors: Priors | None = None
    parameters: Mapping[str, Any] | None = None
    trait_mean: Any = None
    trait_sd: Any = None
    item_shift: Any = None
    item_slope: Any = None
    integrate: bool | None = None
    nodes: int | Sequence[int] | None = None


class Built(NamedTuple):
    """The workspace that holds the model, and how the model treats the factors."""

    space: Workspace
    method: Method


@in_float64()
def build(
    problem: Problem, structure: Structure, options: Options, is_reusable: bool = False,
    covariate_model: CovariateModel | None = None,
) -> Built:  # fmt: skip
    """Add the model to the current `pm.Model`, or else to a new one."""
    layout = problem.layout
    if has_paths := isinstance(layout, PathLayout):
        _refuse_beside_regressions(layout, options)
    start = rough_estimates(problem)
    with pm.Model.get_context(error_if_none=False) or pm.Model():
        space, labels = Workspace(is_reusable), person_labels(problem.data)
        # A row without answers says nothing, but has a trait, and a place in the user's dimension.
        everyone = options.integrate is False or space.has_dimension("person", labels)
        everyone &= not has_paths
        rows = np.arange(len(labels)) if everyone else problem.rows
        people = problem.responses if everyone else problem.sample
        person = space.dimension("person", labels[rows])
        tensors = Tensors(space, problem, rows)
        effects = tensors.effects(
            options.trait_mean, options.trait_sd, options.item_shift, options.item_slope
        )
        is_personal = effects.is_personal or covariate_model is not None
        method, tilt = choose_method(problem, start, options.integrate, options.nodes, is_personal)
        counts = node_counts(layout, options.nodes, method)
        # The covariates' own moments are rows of the table, but no part of the likelihood.
        terms = getattr(layout, "terms", ())
        space.note(
            *(row for row in layout.table if row.lhs not in terms), layout.items, method, counts
        )
        variables = Variables(tensors, structure, options.priors or {}, options.parameters or {})
        theta = free_vector(variables, start)
        group = space.data("group_code", data_of(people)["group_code"], person)
        if isinstance(layout, PathLayout) and people.covariates is not None:
            covariates = space.data(
                "covariates", people.covariates, person, space.dimension("term", terms)
            )
            effects = covariate_effects(layout, stacked_matrices(layout, theta), covariates, group)
        if covariate_model:
            loadings = stacked_matrices(layout, theta).loadings
            effects = covariate_model.add_to(space, person, loadings, group)
        recipe = Recipe(layout, method, counts, tuple(effects.given))
        correction = (space.numbers(tilt) * (theta - space.numbers(start))).sum()
        inputs = [theta, group, correction, *effects.given.values()]
        if method == "sampled":
            space.note(tuple(labels[rows]))
            dims = person, space.dimension("dimension", latent_names(layout))
            latent = pm.Normal(LATENT, dims=dims)
            trait = Likelihood(layout, theta, effects, group).trait(latent)
            dims = person, space.dimension("factor", layout.factors)
            inputs += [pm.Deterministic(TRAIT, trait, dims=dims), latent]
        observe(space, CONDITIONAL if method == "sampled" else MARGINAL, recipe, people, *inputs)
    return Built(space, method)


def _refuse_beside_regressions(layout: PathLayout, options: Options) -> None:
    if not layout.n_own:
        raise ModelError(
            "This is a path model without factors. Use model.fit, or write it in PyMC."
        )
    tensors = options.trait_mean, options.trait_sd, options.item_shift, options.item_slope
    if options.integrate is False or any(tensor is not None for tensor in tensors):
        raise ModelError(
            "Regressions (~) cannot be combined with integrate=False, or with tensors on the trait "
            "or the items. Leave them out of the syntax, and write them in PyMC too."
        )
