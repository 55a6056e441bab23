"""Regressions in the model's matrices, and those matrices with the regressions solved.

Whatever predicts something, or covaries with a factor, joins the factors. After them come the
*relays*, observed variables that each load 1 on a latent copy of themselves and have no residual,
and then the covariates' terms, whose means and covariances are fixed at the sample's. A regression
is then a loading or a path, and once the paths are solved the model is a plain factor model.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from lvmodels.arrays import Floats, Mask
from lvmodels.data.items import Items
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.parameter import Parameter
from lvmodels.spec.structure import Structure


class Conditional(NamedTuple):
    """A factor model at the covariates' means, and how far each term moves each item from it."""

    matrices: Matrices
    effects: Floats  # items x terms


class PathLayout(Layout):
    """`factors` has the `n_own` factors of the syntax, then the `relays`, then the `terms`."""

    def __init__(
        self, table: Sequence[Parameter], items: Items, factors: Sequence[str], n_first_order: int
    ) -> None:
        named = dict.fromkeys(row.lhs for row in table)
        self.terms = tuple(name for name in named if name not in (*items.names, *factors))
        # Items that only covary are all relays, as the matrices cannot be empty.
        self.relays = tuple(relays(table, items.names) if factors or self.terms else items.names)
        self.n_own, self.n_latent = len(factors), len(factors) + len(self.relays)
        super().__init__(table, items, (*factors, *self.relays, *self.terms), n_first_order)

    def with_table(self, table: Sequence[Parameter]) -> PathLayout:
        return PathLayout(table, self.items, self.factors[: self.n_own], self.n_first_order)

    @cached_property
    def n_indicators(self) -> int:
        """How many items measure a factor. They come before the outcomes."""
        return len({row.rhs for row in self.table if row.op == "=~"} & set(self.items.names))

    @cached_property
    def is_second_order_loading(self) -> Mask:
        """Which paths among the factors of the syntax are loadings rather than regressions."""
        own_factors = self.factors[: self.n_own]
        written = {(row.rhs, row.lhs) for row in self.table if row.op == "=~"}
        pairs = product(own_factors, repeat=2)
        return np.array([pair in written for pair in pairs], bool).reshape(self.n_own, self.n_own)

    @cached_property
    def has_direct_effect(self) -> Mask:
        """Which items a covariate moves other than through a factor or relay."""
        return self.pattern.loadings[:, self.n_latent :].any(axis=1)

    def _blank(self) -> Matrices:
        m = super()._blank()
        for name in self.relays:
            j = self.items.names.index(name)
            m.loadings[j, self.position[name]] = 1.0
            m.residual_cov[j, j] = m.residual_var[j] = 0.0
        return m

    def slots(self, row: Parameter) -> list[int]:
        if row.op == "~":
            return super().slots(Parameter(row.rhs, "=~", row.lhs, row.group))
        if row.op == "~~" and (row.lhs in self.factors) != (row.rhs in self.factors):
            return [self._numbered.paths[0, 0]]  # it is fixed at 0, as this entry always is
        if row.is_threshold:
            at = self.items.names.index(row.lhs), int(row.rhs[1:]) - 1
            return [self._numbered.thresholds[at]]
        return super().slots(row)

    def conditional(self, m: Matrices, directions: Matrices) -> tuple[Conditional, Conditional]:
        """The model given the covariates, and how it moves along the directions."""
        k = self.n_latent
        reach = m.reach()
        effects = m.loadings @ reach
        d_paths = directions.paths[:, :k]  # no path leads to a covariate
        d_effects = (directions.loadings + effects[:, :k] @ d_paths) @ reach[:, k:]
        disturbances = m.factor_cov.copy()
        disturbances[k:, k:] = 0.0
        flat, d_flat = solved(m._replace(factor_cov=disturbances), directions, k)
        at_means = flat.loadings[:, k:] @ m.factor_means[k:]
        d_at_means = d_flat.loadings[..., k:] @ m.factor_means[k:]
        return (
            Conditional(_first_factors(flat, k, at_means, 1.0), effects[:, k:].copy()),
            Conditional(_first_factors(d_flat, k, d_at_means, 0.0), d_effects),
        )

    @cached_property
    def conditional_pattern(self) -> Matrices:
        """Nonzero wherever some group's conditional loadings and residuals can be."""
        return _first_factors(self.pattern, self.n_latent, np.zeros(1), 1.0)


def layout_of(table: Sequence[Parameter], items: Items, structure: Structure) -> Layout:
    """The plainest layout that can hold the table."""
    kind = PathLayout if structure.has_regressions else Layout
    return kind(table, items, structure.factors, structure.n_first_order)


def relays(table: Sequence[Parameter], items: Sequence[str]) -> list[str]:
    """The items that predict something, or covary with a factor or with another such item."""
    plain = set(items) - {row.rhs for row in table if row.op == "~"}
    pairs = {frozenset((row.lhs, row.rhs)) for row in table if row.op == "~~" and row.value != 0}
    while joining := [pair for pair in pairs if pair & plain and pair - plain]:
        plain = plain.difference(*joining)
    return [name for name in items if name not in plain]


def solved(m: Matrices, directions: Matrices, k: int) -> tuple[Matrices, Matrices]:
    """`Matrices.solved`, and how it moves for the first k factors, which alone have free paths and
    moments: (I - B)^-1 moves by (I - B)^-1 dB (I - B)^-1.
    """
    flat, reach, d_paths = m.solved(), m.reach()[:k, :k], directions.paths[:, :k]
    d_cov = directions.factor_cov[:, :k, :k]
    half = reach @ (d_paths @ flat.factor_cov[:, :k] + d_cov @ reach.T / 2)
    return flat, directions._replace(
        factor_cov=half + half.mT,
        factor_means=(directions.factor_means[:, :k] + d_paths @ flat.factor_means) @ reach.T,
    )


def _first_factors(m: Matrices, k: int, shift: Floats, unit: float) -> Matrices:
    """Along any leading axis. If there are none, one that nothing loads on has variance `unit`."""
    m = m._replace(
        loadings=m.loadings[..., :k],
        factor_cov=m.factor_cov[..., :k, :k],
        factor_means=m.factor_means[..., :k],
        intercepts=m.intercepts + shift,
    )
    if not k:
        leading = m.intercepts.shape[:-1]
        m = m._replace(
            loadings=np.zeros((*m.intercepts.shape, 1)),
            factor_cov=np.full((*leading, 1, 1), unit),
            factor_means=np.zeros((*leading, 1)),
        )
    return Matrices(*map(np.ascontiguousarray, m._replace(paths=np.zeros_like(m.factor_cov))))
