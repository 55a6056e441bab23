"""The model's random variables, with whatever the user put in place of their default priors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import _default_transform
from pytensor.graph import Constant
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable, RNGConsumerOp

from lvmodels.arrays import Floats, Ints
from lvmodels.bayes import free
from lvmodels.bayes.tensors import Tensors
from lvmodels.errors import ModelError, require_choice
from lvmodels.estimation.penalty import named_parameters
from lvmodels.spec.structure import Structure

#: By name of a variable or of parameters: `(mean, sd)` of a normal, or a PyMC `.dist()`.
type Priors = Mapping[str, Any]
type Places = Sequence[int] | Ints

_POSITIVE = ("threshold_gaps", "factor_sd", "residual_sd")
_TRANSFORMED = (*_POSITIVE, "correlations_z")
_DERIVED = ("thresholds", "variances", "covariances")


class Variables:
    """Each free parameter has one entry in one random variable, which is it or leads to it.

    A prior on a whole variable replaces its distribution. So does a normal one on some entries,
    where it can. Any other is a potential, which exchanges the entry's density for the user's.
    """

    def __init__(
        self, tensors: Tensors, structure: Structure, priors: Priors, parameters: Mapping[str, Any]
    ) -> None:
        self.tensors, self.space, self.problem = tensors, tensors.space, tensors.problem
        self.priors, self.parameters = priors, parameters
        names = free.variable_names(self.problem.layout)
        for name in parameters:
            require_choice("Each key of parameters", name, names)
        self._whole = [name for name in names if name in priors and name not in _DERIVED]
        others = [name for name in priors if name not in self._whole]
        named = named_parameters(others, self.problem.layout, structure, names)
        #: For each free parameter that still awaits one, the name of its prior.
        self._pending = {i: name for name, chosen in named.items() for i in chosen}
        self._named = set(self._pending)
        #: The log density of each free parameter under its variable's prior, given earlier ones.
        self._densities = pt.zeros(self.problem.layout.n_free)
        self._drawn: dict[str, Places] = {}

    def add(self, name: str, at: Places, default: Any) -> Any:
        """The user's tensor, or else a random variable."""
        if not len(at):
            return pt.zeros(0)
        given = None if name in free.places(self.problem.layout) else self.given(name, at)
        return self.register(name, at, self.prior(name, at, default)) if given is None else given

    def given(self, name: str, at: Places) -> Any:
        """The user's tensor for a variable, if there is one."""
        if name not in self.parameters:
            return None
        shapes: dict[tuple[int, ...], str] = {
            (len(at),): f"{self.problem.names[at[0]]} to {self.problem.names[at[-1]]}"
        }
        rows = [free.first_rows(self.problem.layout)[i] for i in at]
        keys = [(row.group, row.subject) for row in rows]
        groups, subjects = (list(dict.fromkeys(part)) for part in zip(*keys, strict=True))
        each = len(at) // (len(groups) * len(subjects))
        if keys == [(g, subject) for g in groups for subject in subjects for _ in range(each)]:
            axes = {"groups": len(groups), "items": len(subjects), "entries": each}
            axes = {axis: size for axis, size in axes.items() if size > 1}
            shapes.setdefault(tuple(axes.values()), " by ".join(axes))
        tensor = self.tensors.checked(
            f"parameters[{name!r}]", self.parameters[name], shapes
        ).ravel()
        if self.space.model.named_vars.get(self.space.name(name)) is self.parameters[name]:
            return tensor  # the user's variable has the name already
        return pm.Deterministic(name, tensor, dims=self._dims(name, at))

    def has_prior(self, name: str, at: Places) -> bool:
        """Whether the user has said anything about a variable's entries."""
        return name in self.priors or not self._named.isdisjoint(at)

    def prior(self, name: str, at: Places, default: Any) -> Any:
        """A variable's distribution. `default` is one, or a normal's (mean, sd)."""
        prior = self.priors[name] if name in self._whole else default
        if _is_normal(prior) and name not in _POSITIVE:
            mean, sd = self._mean_and_sd(name, prior, len(at))
            for k, i in enumerate(at if name not in _TRANSFORMED else ()):
                if i in self._pending and _is_normal(self.priors[self._pending[i]]):
                    single = self._pending.pop(i)
                    (mean[k],), (sd[k],) = self._mean_and_sd(single, self.priors[single], 1)
            prior = pm.Normal.dist(self.space.numbers(mean), self.space.numbers(sd))
        elif name in self._whole:
            prior = self._distribution(name, len(at))
        return change_dist_size(prior, (len(at),))

    def register(self, name: str, at: Places, prior: Any, size: Any = None, **options: Any) -> Any:
        """Make a distribution a variable of the model."""
        copy = change_dist_size(prior, (len(at) if size is None else size,))
        variable = self.space.model.register_rv(copy, name, dims=self._dims(name, at), **options)
        self._drawn[name] = at
        if any(i in self._pending for i in at):
            self._densities = self._densities[at].set(pm.logp(prior, variable, warn_rvs=False))
        return pt.specify_shape(variable, len(at))

    def derived(self, name: str, at: Ints, value: Any, slopes: Any = None) -> Any:
        """Parameters that follow from variables. `slopes` are those of each in its own entry."""
        if slopes is not None:
            self._densities = self._densities[at].inc(-pt.log(slopes))
        return pm.Deterministic(name, value, dims=self._dims(name, at))

    def finish(self, theta: Any) -> None:
        """Enter the priors that no variable could take, and refuse what has had no effect."""
        drawn = {i for at in self._drawn.values() for i in at}
        idle = [name for name in self._whole if name not in self._drawn]
        idle += [name for i, name in self._pending.items() if i not in drawn]
        if idle:
            raise ModelError(f"priors: {idle[0]!r} is for what parameters= has replaced.")
        for name in self.parameters:
            if self.space.name(name) not in self.space.model.named_vars:
                raise ModelError(f"parameters: {name!r} is part of another that is given too.")
        terms = []
        for name in dict.fromkeys(self._pending.values()):
            at = [i for i, its_name in self._pending.items() if its_name == name]
            if _is_normal(self.priors[name]):
                numbers = self._mean_and_sd(name, self.priors[name], 1)
                prior = pm.Normal.dist(*map(self.space.numbers, numbers))
            else:
                prior = self._distribution(name, 1)
            self.space.note(tuple(at))
            terms.append((pm.logp(prior, theta[at], warn_rvs=False) - self._densities[at]).sum())
        if terms:
            pm.Potential("named_priors", sum(terms))

    def _dims(self, name: str, at: Places) -> tuple[str]:
        labels = tuple(self.problem.names[i] for i in at)
        self.space.note(labels)
        return (self.space.dimension(free.dimension(name), labels),)

    def _mean_and_sd(self, name: str, prior: Any, size: int) -> Floats:
        try:
            numbers = np.array(np.broadcast_arrays(*prior), float)
        except TypeError, ValueError:
            numbers = np.full(2, np.nan)
        if numbers.shape[1:] not in ((), (1,), (size,)):
            raise ModelError(f"priors: {name!r} has {size} entries, not {numbers.shape[1:]}.")
        if not (np.isfinite(numbers).all() and (numbers[1] > 0).all()):
            raise ModelError(f"priors: {name!r} needs (mean, sd) with a positive sd.")
        return np.broadcast_to(numbers.reshape(2, -1), (2, size)).copy()

    def _distribution(self, name: str, size: int) -> Any:
        prior = self.priors[name]
        op = getattr(getattr(prior, "owner", None), "op", None)
        if not isinstance(op, RNGConsumerOp) or prior in self.space.model.root.basic_RVs:
            example = "LogNormal" if name in _POSITIVE else "Normal"
            raise ModelError(
                f"priors: {name!r} needs a distribution such as pm.{example}.dist(). A tensor of "
                "your own goes in parameters=."
            )
        if name in _POSITIVE and not is_bounded(prior):
            raise ModelError(f"priors: {name!r} needs a distribution on positive numbers.")
        if prior.type.shape not in ((), (1,), (None,), (size,)):
            raise ModelError(f"priors: {name!r} has {size} entries, not {prior.type.shape}.")
        arguments = op.dist_params(prior.owner) if isinstance(op, RandomVariable) else [prior]
        leaves = [leaf for leaf in ancestors(arguments) if leaf.owner is None]
        if self.space.structure is None or not all(isinstance(leaf, Constant) for leaf in leaves):
            self.space.structure = None
            return prior
        values = [argument.eval(mode="FAST_COMPILE") for argument in arguments]
        if not all(np.isfinite(value).all() for value in values):  # an open end picks a transform
            self.space.structure = None
            return prior
        self.space.note(name, op)
        return op.make_node(*prior.owner.inputs[:2], *map(self.space.numbers, values)).out


def is_bounded(prior: Any) -> bool:
    """Whether a distribution's support has an end."""
    return _default_transform(prior.owner.op, prior) is not None


def _is_normal(prior: Any) -> bool:
    return isinstance(prior, tuple | list) and len(prior) == 2
