"""Weakly informative priors on the data's own scale, and the free vector built from them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import _default_transform
from pytensor.tensor.random.op import RNGConsumerOp

from lvmodels.arrays import Floats, Ints
from lvmodels.bayes import free
from lvmodels.bayes.signs import Anchored, choose_signs
from lvmodels.bayes.thresholds import Ladder
from lvmodels.errors import ModelError, suggestion
from lvmodels.problem import Problem

#: By name of the random variable: `(mean, sd)` of a normal, or a PyMC `.dist()`.
type Priors = Mapping[str, Any]

_POSITIVE = ("threshold_gaps", "factor_sd", "residual_sd")


def free_vector(problem: Problem, start: Floats, priors: Priors) -> Any:
    """Add the priors to the current PyMC model, and return the free parameters in order."""
    builder = _Builder(problem, start, priors)
    places = free.places(problem.layout)
    for name, at in places.items():
        builder.values[name] = getattr(builder, name)(at)
    if unknown := [name for name in priors if name not in builder.declared]:
        name = unknown[0]
        raise ModelError(
            f"priors: {name!r} is not among this model's {', '.join(builder.declared)}."
            f"{suggestion(name, builder.declared)}"
        )
    order = np.argsort(np.concatenate(list(places.values())))
    return pt.concatenate(list(builder.values.values()))[order]


class _Builder:
    """A method for each of `free.DIMS`, which takes its places in the free vector."""

    def __init__(self, problem: Problem, start: Floats, priors: Priors) -> None:
        self.problem, self.layout, self.start, self.priors = problem, problem.layout, start, priors
        self.rows, self.model = free.first_rows(problem.layout), pm.modelcontext(None)
        self.declared: list[str] = []
        self.values: dict[str, Any] = {}

    @cached_property
    def units(self) -> dict[str, float]:
        """The natural size of each item's response and of each factor."""
        layout, items = self.layout, self.layout.items
        sizes = np.where(
            items.ordinal, items.link_sd, np.nanstd(self.problem.sample.values, axis=0)
        )
        units = dict(zip(items.names, sizes.tolist(), strict=True))
        is_higher = layout.pattern.paths.any(axis=0)
        for f in np.argsort(is_higher).tolist():  # a marker's unit is needed before its factor's
            factor, row = layout.factors[f], layout.unit_anchors.get((0, f))
            if row is None or row.value is None:
                units[factor] = 1.0
            elif row.op == "=~":
                units[factor] = 0.5 * units[row.rhs] / abs(row.value)
            else:
                units[factor] = abs(row.value) ** 0.5
        return units

    @cached_property
    def reach(self) -> float:
        """How many units a location may lie from its centre; more if an item sets the origin."""
        means = self.layout.matrices(self.start).factor_means
        return 2 + 2 * np.ceil(np.abs(means / [self.units[f] for f in self.layout.factors]).max())

    def loadings(self, at: Ints) -> Any:
        unit, leaning = np.ones(self.layout.n_free), np.zeros(self.layout.n_free)
        unit[at] = [self.units[self.rows[i].rhs] / self.units[self.rows[i].lhs] for i in at]
        prior = self._prior("loadings", at, pm.Normal.dist(0, 1.5 * unit[at]))
        if _default_transform(prior.owner.op, prior) is not None:  # its support decides the signs
            return self._register("loadings", "loading", at, prior)
        if "loadings" in self.priors:
            draws = pm.draw(prior, 400, random_seed=0, mode="FAST_COMPILE")
            lean = draws.mean(axis=0) / draws.std(axis=0)
            leaning[at] = lean * (np.abs(lean) > 0.25)
        start, anchors = choose_signs(self.layout, self.start, unit, leaning)
        transform = Anchored(start[at], anchors[at], 0.2 * unit[at])
        return self._register("loadings", "loading", at, prior, transform=transform)

    def thresholds(self, at: Ints) -> Any:
        ladder, items = Ladder.of(self.layout), self.layout.items
        spread = self.reach * self._unit(ladder.locations)
        locations = self._variable("item_locations", ladder.locations, pm.Normal.dist(0, spread))
        counts = [items.n_categories[j] for j in self._items(ladder.gaps)]
        mean_gap = 5 * self._unit(ladder.gaps) / counts
        gaps = self._variable("threshold_gaps", ladder.gaps, pm.Gamma.dist(2, 2 / mean_gap))
        return self._derived("thresholds", at, ladder.thresholds(locations, gaps))

    def intercepts(self, at: Ints) -> Any:
        items = self.layout.items
        means = np.nanmean(self.problem.sample.values, axis=0) * ~items.ordinal
        centre = means[self._items(at)]
        return self._variable("intercepts", at, pm.Normal.dist(centre, self.reach * self._unit(at)))

    def factor_means(self, at: Ints) -> Any:
        return self._variable("factor_means", at, pm.Normal.dist(0, self.reach * self._unit(at)))

    def variances(self, at: Ints) -> Any:
        of_factors = [i for i in at if self.rows[i].lhs in self.layout.factors]
        of_items = [i for i in at if i not in of_factors]
        factor_sd = pm.LogNormal.dist(np.log(self._unit(of_factors)), 0.75)
        link_sd = self.layout.items.link_sd[self._items(of_items)]
        residual_sd = pm.Gamma.dist(2, 2 * link_sd / self._unit(of_items))
        sds = pt.concatenate(
            [
                self._variable("factor_sd", of_factors, factor_sd),
                self._variable("residual_sd", of_items, residual_sd),
            ]
        )
        return self._derived("variances", at, sds[np.argsort(of_factors + of_items)] ** 2)

    def covariances(self, at: Ints) -> Any:
        """Through partial correlations, so that every draw of a whole block is possible."""
        z = self._variable("correlations_z", at, pm.Normal.dist(0, 0.6))
        rows = [self.rows[i] for i in at]
        keys = [(row.group, name) for row in rows for name in (row.lhs, row.rhs)]
        members = sorted(
            set(keys), key=lambda k: (k[0], k[1] in self.layout.factors, self.layout.position[k[1]])
        )
        first, second = np.reshape([members.index(key) for key in keys], (-1, 2)).T
        size = len(members)
        partial = pt.zeros((size, size))[second, first].set(pt.tanh(z))
        # Each entry of the Cholesky factor takes its share of what earlier ones left of the row.
        left = pt.exp(0.5 * pt.log1p(-(partial**2)) @ np.triu(np.ones((size, size)), 1))
        root = (partial + np.eye(size)) * left * self._sds(members)[:, None]
        return self._derived("covariances", at, (root[first] * root[second]).sum(axis=1))

    def _sds(self, members: Sequence[tuple[int, str]]) -> Any:
        table = {(r.group, r.lhs): r for r in self.layout.table if r.op == "~~" and r.lhs == r.rhs}
        rows = [table[member] for member in members]
        variances = pt.as_tensor(np.array([row.value or 0.0 for row in rows]))
        if varying := [k for k, row in enumerate(rows) if row.free >= 0]:
            own = free.places(self.layout)["variances"].searchsorted(
                [rows[k].free for k in varying]
            )
            variances = variances[varying].set(self.values["variances"][own])
        return pt.sqrt(variances)

    def _items(self, at: Sequence[int] | Ints) -> list[int]:
        return [self.layout.position[self.rows[i].lhs] for i in at]

    def _unit(self, at: Sequence[int] | Ints) -> Floats:
        return np.array([self.units[self.rows[i].lhs] for i in at])

    def _variable(self, name: str, at: Sequence[int] | Ints, default: Any) -> Any:
        if not len(at):
            return pt.zeros(0)
        dim = free.DIMS.get(name, f"{name}_of")
        return self._register(name, dim, at, self._prior(name, at, default))

    def _prior(self, name: str, at: Sequence[int] | Ints, default: Any) -> Any:
        prior = self.priors.get(name, default)
        if isinstance(prior, tuple | list) and len(prior) == 2 and name not in _POSITIVE:
            if not (np.isfinite(prior[0]).all() and np.greater(prior[1], 0).all()):
                raise ModelError(f"priors: {name!r} needs (mean, sd) with a positive sd.")
            prior = pm.Normal.dist(*prior)
        is_dist = isinstance(getattr(getattr(prior, "owner", None), "op", None), RNGConsumerOp)
        if not is_dist or prior in self.model.basic_RVs:
            example = "LogNormal" if name in _POSITIVE else "Normal"
            raise ModelError(f"priors: {name!r} needs a distribution such as pm.{example}.dist().")
        if name in _POSITIVE and _default_transform(prior.owner.op, prior) is None:
            raise ModelError(f"priors: {name!r} needs a distribution on positive numbers.")
        if prior.type.shape not in ((), (1,), (None,), (len(at),)):
            raise ModelError(f"priors: {name!r} has {len(at)} entries, not {prior.type.shape}.")
        return change_dist_size(prior, (len(at),))

    def _register(
        self, name: str, dim: str, at: Sequence[int] | Ints, prior: Any, **options: Any
    ) -> Any:
        self.declared.append(name)
        self.model.add_coord(dim, [self.problem.names[i] for i in at])
        return self.model.register_rv(prior, name, dims=(dim,), **options)

    def _derived(self, name: str, at: Ints, value: Any) -> Any:
        self.model.add_coord(free.DIMS[name], [self.problem.names[i] for i in at])
        return pm.Deterministic(name, value, dims=free.DIMS[name])
