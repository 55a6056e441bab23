"""The observed variable: the answers given, in one vector, with one log-probability per person.

A vector has no place for a gap, so nothing downstream can mistake one for an answer.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.abstract import _logprob
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import (
    generate_fallback_impl,
    register_funcify_and_cache_key,
)

from lvmodels.bayes.effects import Effects
from lvmodels.bayes.likelihood import Likelihood
from lvmodels.bayes.traits import new_answers
from lvmodels.bayes.workspace import Workspace
from lvmodels.compiling import in_float64
from lvmodels.data.responses import Responses
from lvmodels.spec.layout import Layout

type Method = Literal["closed form", "grid", "sites", "sampled"]


@dataclass(frozen=True)
class Recipe:
    """How answers follow from a variable's inputs.

    These are the free vector, each person's group, each answer's person and item, a correction to
    the whole log-likelihood, the named `effects`, and any sampled `trait` and `latent`.
    """

    layout: Layout
    method: Method
    nodes: tuple[int, ...]
    effects: tuple[str, ...]

    @property
    def dtype(self) -> str:
        """Categories are whole numbers, which is how ArviZ knows them."""
        return "int64" if self.layout.items.all_ordinal else "float64"

    @in_float64()
    def logp(self, codes: Any, theta: Any, group: Any, person: Any, item: Any, *rest: Any) -> Any:
        """Each person's log-likelihood, as a graph."""
        (effects, sampled), correction = self._split(rest[1:]), rest[0]
        likelihood, p = Likelihood(self.layout, theta, effects, group), len(self.layout.items.names)
        values = pt.full((group.shape[0] * p,), np.nan, "float64")[person * p + item].set(codes)
        values = values.reshape((-1, p))
        match self.method:
            case "closed form":
                return likelihood.closed_form(values)
            case "grid":
                return likelihood.on_grid(values, self.nodes)
            case "sites":
                n_nodes = max(self.nodes, default=0)
                return likelihood.by_sites(values, n_nodes) + correction / group.shape[0]
        return likelihood.given_trait(values, *sampled)

    def draw(self, seed: Any, theta: Any, group: Any, person: Any, item: Any, *rest: Any) -> Any:
        """New answers from the one simulator, and new traits unless they are sampled."""
        (effects, sampled), rng = self._split(rest[1:]), np.random.default_rng(int(seed))
        values = new_answers(self.layout, theta, effects, group, rng, *sampled[:1])
        return values[person, item].astype(self.dtype)

    def _split(self, inputs: Sequence[Any]) -> tuple[Effects, Sequence[Any]]:
        return Effects(**dict(zip(self.effects, inputs, strict=False))), inputs[len(self.effects) :]


class Answers(SymbolicRandomVariable):
    """Its inputs are a random number generator, and then those of its `recipe`."""

    recipe: Recipe
    default_output = 1
    _print_name = ("Answers", "\\operatorname{Answers}")


def observe(space: Workspace, name: str, recipe: Recipe, people: Responses, *inputs: Any) -> None:
    """Add the people's answers. `inputs` are the recipe's, less the answers' persons and items."""
    data, dimension = data_of(people), space.name("answer")
    space.model.add_coord(dimension, length=len(data["codes"]))
    codes, person, item = (
        space.data(key, data[key], dimension) for key in ("codes", "answer_person", "answer_item")
    )
    outer = [pt.random.shared_rng(seed=None), *inputs[:2], person, item, *inputs[2:]]
    inner = [variable.type() for variable in outer]
    next_rng, seed = pt.random.integers(2**62, rng=inner[0], return_next_rng=True)
    answers = Answers(inner, [next_rng, _Draw(recipe)(seed, *inner[1:])], ndim_supp=1)
    answers.recipe = recipe
    space.model.register_rv(answers(*outer), name, observed=codes, dims=(dimension,))


def data_of(people: Responses) -> dict[str, np.ndarray]:
    """The values of the model's `pm.Data`."""
    person, item = np.nonzero(people.observed)
    return {
        "codes": people.values[person, item].astype(int if people.items.all_ordinal else float),
        "answer_person": person,
        "answer_item": item,
        "group_code": people.group.astype(int),
    }


@_logprob.register(Answers)
def _logp(op: Answers, values: Sequence[Any], _rng: Any, *inputs: Any, **_: Any) -> Any:
    return op.recipe.logp(*values, *inputs)


class _Draw(Op):
    __props__ = ("recipe",)

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def __str__(self) -> str:
        return "Draw"

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(inputs), [pt.vector(dtype=self.recipe.dtype)])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [shapes[3]]  # that of the answers' persons

    def perform(self, node: Apply, inputs: Sequence[Any], storage: Sequence[list[Any]]) -> None:
        storage[0][0] = self.recipe.draw(*inputs)


@register_funcify_and_cache_key(_Draw)
def _from_numba(op: _Draw, node: Apply, **_: Any) -> tuple[Any, None]:
    with warnings.catch_warnings(action="ignore"):  # that it calls Python, once for all people
        return generate_fallback_impl(op, node), None
