"""Weakly informative priors on the data's own scale, and the free vector built from them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.raise_op import assert_op

from lvmodels.arrays import Floats, Ints
from lvmodels.bayes import free
from lvmodels.bayes.signs import Anchored, choose_signs
from lvmodels.bayes.variables import Variables, is_bounded
from lvmodels.spec.ladder import Ladder


def free_vector(variables: Variables, start: Floats) -> Any:
    """Add the priors to the PyMC model, and return the free parameters in order."""
    builder = _Builder(variables, start)
    places = free.places(variables.problem.layout)
    for name, at in places.items():
        given = variables.given(name, at)
        if given is None:
            given = getattr(builder, name)(at) if name in free.DIMS else builder.extras(name, at)
        builder.values[name] = given
    order = np.argsort(np.concatenate(list(places.values())))
    theta = pt.concatenate(list(builder.values.values()))[order]
    variables.finish(theta)
    return theta


class _Builder:
    """A method for each of `free.DIMS`, which takes its places in the free vector."""

    def __init__(self, variables: Variables, start: Floats) -> None:
        self.variables, self.start, self.numbers = variables, start, variables.space.numbers
        self.problem, self.layout = variables.problem, variables.problem.layout
        self.rows = free.first_rows(self.layout)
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
        for f in np.argsort(is_higher, stable=True).tolist():  # a marker comes before its factor
            factor, row = layout.factors[f], layout.unit_anchors.get((0, f))
            if row is None or row.value is None:
                units.setdefault(factor, 1.0)  # an item that predicts stands among the factors too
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
        prior = self.variables.prior("loadings", at, (0, 1.5 * unit[at]))
        if is_bounded(prior):  # its support decides the signs
            return self.variables.register("loadings", at, prior)
        if self.variables.has_prior("loadings", at):
            draws = pm.draw(prior, 400, random_seed=0, mode="FAST_COMPILE")
            lean = draws.mean(axis=0) / draws.std(axis=0)
            leaning[at] = lean * (np.abs(lean) > 0.25)
        start, anchors = choose_signs(self.layout, self.start, unit, leaning)
        numbers = self.numbers([start[at], anchors[at], 0.2 * unit[at]])
        transform = Anchored(numbers[0], numbers[1] > 0, numbers[2])
        # PyMC lets a transform read only what its variable depends on already.
        size = assert_op(pt.as_tensor(len(at)), pt.all(numbers[2] > 0))
        return self.variables.register("loadings", at, prior, size, transform=transform)

    def regressions(self, at: Ints) -> Any:
        unit = self._unit(at) / [self.units[self.rows[i].rhs] for i in at]
        return self.variables.add("regressions", at, (0, 1.5 * unit))

    def thresholds(self, at: Ints) -> Any:
        ladder, items, variable = Ladder.of(self.layout), self.layout.items, self.variables.add
        spread = self.reach * self._unit(ladder.locations)
        locations = variable("item_locations", ladder.locations, (0, spread))
        counts = [items.n_categories[j] for j in self._items(ladder.gaps)]
        mean_gap = self.numbers(5 * self._unit(ladder.gaps) / counts)
        gaps = variable("threshold_gaps", ladder.gaps, pm.Gamma.dist(2, 2 / mean_gap))
        starts, steps = ladder.sums()
        pool = pt.concatenate([locations, gaps, -gaps, np.zeros(1)])
        return self.variables.derived("thresholds", at, starts + pool[steps].sum(axis=1))

    def extras(self, name: str, at: Ints) -> Any:
        """Under their family's default prior."""
        defaults = [self.layout.items.families[j].extras[name] for j in self._items(at)]
        return self.variables.add(name, at, tuple(np.transpose(defaults)))

    def intercepts(self, at: Ints) -> Any:
        means = np.nanmean(self.problem.sample.values, axis=0) * ~self.layout.items.ordinal
        default = means[self._items(at)], self.reach * self._unit(at)
        return self.variables.add("intercepts", at, default)

    def factor_means(self, at: Ints) -> Any:
        return self.variables.add("factor_means", at, (0, self.reach * self._unit(at)))

    def variances(self, at: Ints) -> Any:
        of_factors = [i for i in at if self.rows[i].lhs in self.layout.factors]
        of_items = [i for i in at if i not in of_factors]
        factor_sd = pm.LogNormal.dist(self.numbers(np.log(self._unit(of_factors))), 0.75)
        link_sd = self.layout.items.link_sd[self._items(of_items)]
        residual_sd = pm.Gamma.dist(2, self.numbers(2 * link_sd / self._unit(of_items)))
        parts = [
            self.variables.add("factor_sd", of_factors, factor_sd),
            self.variables.add("residual_sd", of_items, residual_sd),
        ]
        sds = pt.concatenate(parts)[np.argsort(of_factors + of_items)]
        return self.variables.derived("variances", at, sds**2, slopes=2 * sds)

    def covariances(self, at: Ints) -> Any:
        """Through partial correlations, so that every draw of a whole block is possible."""
        z = self.variables.add("correlations_z", at, (0, 0.6))
        rows = [self.rows[i] for i in at]
        keys = [(row.group, name) for row in rows for name in (row.lhs, row.rhs)]
        members = sorted(
            set(keys), key=lambda k: (k[0], k[1] in self.layout.factors, self.layout.position[k[1]])
        )
        first, second = np.sort(np.reshape([members.index(key) for key in keys], (-1, 2))).T
        size = len(members)
        partial = pt.zeros((size, size))[second, first].set(pt.tanh(z))
        # Each entry of the Cholesky factor takes its share of what earlier ones left of the row.
        left = pt.exp(0.5 * pt.log1p(-(partial**2)) @ np.triu(np.ones((size, size)), 1))
        left *= self._sds(members)[:, None]
        root = (partial + np.eye(size)) * left
        slopes = (1 - pt.tanh(z) ** 2) * left[second, first] * left[first, first]
        covariances = (root[first] * root[second]).sum(axis=1)
        return self.variables.derived("covariances", at, covariances, slopes)

    def _sds(self, members: Sequence[tuple[int, str]]) -> Any:
        table = {(r.group, r.lhs): r for r in self.layout.table if r.op == "~~" and r.lhs == r.rhs}
        rows = [table[member] for member in members]
        variances = pt.as_tensor(np.array([row.value or 0.0 for row in rows]))
        if varying := [k for k, row in enumerate(rows) if row.free >= 0]:
            at = free.places(self.layout)["variances"].searchsorted([rows[k].free for k in varying])
            variances = variances[varying].set(self.values["variances"][at])
        return pt.sqrt(variances)

    def _items(self, at: Sequence[int] | Ints) -> list[int]:
        return [self.layout.items.names.index(self.rows[i].lhs) for i in at]

    def _unit(self, at: Sequence[int] | Ints) -> Floats:
        return np.array([self.units[self.rows[i].lhs] for i in at])
