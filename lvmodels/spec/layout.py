"""Where each row of the parameter table sits in the model's matrices."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import spsolve

from lvmodels.arrays import Floats, Ints
from lvmodels.data.items import Items
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.parameter import Parameter

_MOST_ZEROS = 2**22  # in the directions of a matrix that nothing moves; more are not stored


@dataclass(frozen=True)
class Placement:
    """A group's flat matrix entries are `fixed`, plus `weights * theta[sources]` at `slots`.

    Without linear constraints, every weight is 1 and no slot occurs twice.
    """

    fixed: Floats
    slots: Ints
    sources: Ints
    weights: Floats

    @cached_property
    def columns(self) -> Ints:
        """The free parameters that this group has."""
        return np.unique(self.sources)

    def pulled(self, gradient: Matrices) -> Floats:
        """The gradient in those, given that in the matrices."""
        return np.bincount(self.sources, self.weights * gradient.flat()[self.slots])[self.columns]


class Layout:
    """The affine map from the free vector `theta` to each group's matrices, and back."""

    def __init__(
        self, table: Sequence[Parameter], items: Items, factors: Sequence[str], n_first_order: int
    ) -> None:
        self.table, self.items = tuple(table), items
        self.factors, self.n_first_order = tuple(factors), n_first_order
        self.n_free = 1 + max(row.free for row in table)
        self.n_groups = 1 + max(row.group for row in table)
        self.is_constrained = any(row.terms for row in table)
        self.position = {
            name: i for names in (items.names, factors) for i, name in enumerate(names)
        }
        blank = self.blank
        ends = np.cumsum([matrix.size for matrix in blank]).tolist()
        self._parts = [(slice(e - m.size, e), m.shape) for e, m in zip(ends, blank, strict=True)]
        self._numbered = self.unflatten(np.arange(ends[-1]))
        by_group: list[list[Parameter]] = [[] for _ in range(self.n_groups)]
        for row in table:
            by_group[row.group].append(row)
        self.placements = [self._placement(rows) for rows in by_group]

    @cached_property
    def blank(self) -> Matrices:
        """The matrices before any row is entered: items that say nothing about the factors."""
        return self._blank()

    def _blank(self) -> Matrices:
        p, m = len(self.items.names), len(self.factors)
        thresholds = np.tile(np.arange(self.items.n_cuts, dtype=float), (p, 1))
        zeros, extras = np.zeros, np.zeros((p, self.items.n_extras))
        for j, family in enumerate(self.items.families):
            extras[j, : len(family.extras)] = [mean for mean, _ in family.extras.values()]
        return Matrices(
            zeros((p, m)), zeros((m, m)), np.eye(m), zeros(m),
            np.eye(p), np.ones(p), zeros(p), thresholds, extras,
        )  # fmt: skip

    def unflatten(self, entries: np.ndarray) -> Matrices:
        """Views of a flat NumPy or PyTensor vector."""
        return Matrices(*[entries[part].reshape(shape) for part, shape in self._parts])

    def matrices(self, theta: Floats, group: int = 0) -> Matrices:
        """A group's matrices."""
        placement = self.placements[group]
        entries = placement.fixed.copy()
        np.add.at(entries, placement.slots, placement.weights * theta[placement.sources])
        return self.unflatten(entries)

    def all_matrices(self, theta: Floats) -> list[Matrices]:
        """Every group's matrices."""
        return [self.matrices(theta, g) for g in range(self.n_groups)]

    def project(self, groups: Sequence[Matrices]) -> Floats:
        """The free vector that comes nearest to these matrices: tied entries are averaged."""
        pulls = [
            p.weights * (m.flat()[p.slots] - p.fixed[p.slots])
            for m, p in zip(groups, self.placements, strict=True)
        ]
        sources, n_tied = self._sources
        total = np.bincount(sources, np.concatenate(pulls), self.n_free)
        return self._solve_normal_equations(total) if self.is_constrained else total / n_tied

    @cached_property
    def _sources(self) -> tuple[Ints, Ints]:
        sources = np.concatenate([placement.sources for placement in self.placements])
        return sources, np.bincount(sources, minlength=self.n_free)

    def _solve_normal_equations(self, total: Floats) -> Floats:
        maps = (
            csr_array((p.weights, (p.slots, p.sources)), (len(p.fixed), self.n_free))
            for p in self.placements
        )
        return np.atleast_1d(spsolve(sum(entries.T @ entries for entries in maps), total))

    def read(self, groups: Sequence[Matrices]) -> Floats:
        """The entry of each table row."""
        flat = [matrices.flat() for matrices in groups]
        return np.array([flat[row.group][self.slots(row)[0]] for row in self.table])

    def slopes(self, rows: Sequence[Parameter], columns: Ints) -> Floats:
        """Rows x columns: how each row moves with these free parameters, which are all it has."""
        slopes, at = np.zeros((len(rows), len(columns))), dict(zip(columns.tolist(), count()))
        for i, row in enumerate(rows):
            for place, weight in row.slopes:
                slopes[i, at[place]] = weight
        return slopes

    @cached_property
    def directions(self) -> list[Matrices]:
        """By group, how the matrices move with each of its free parameters (the first axis)."""
        by_group = []
        for placement in self.placements:
            at = np.searchsorted(placement.columns, placement.sources)
            moves = []
            for part, shape in self._parts:
                size = len(placement.columns), part.stop - part.start
                inside = (placement.slots >= part.start) & (placement.slots < part.stop)
                if size[0] * size[1] > _MOST_ZEROS and not inside.any():
                    moves.append(np.broadcast_to(0.0, (size[0], *shape)))
                    continue
                move = np.zeros(size)
                move[at[inside], placement.slots[inside] - part.start] = placement.weights[inside]
                moves.append(move.reshape(len(move), *shape))
            by_group.append(Matrices(*moves))
        return by_group

    @cached_property
    def indicators(self) -> list[list[str]]:
        """By factor, the items and factors that load on it, as written."""
        loadings = [row for row in self.table if row.op == "=~" and row.value != 0]
        return [list(dict.fromkeys(r.rhs for r in loadings if r.lhs == f)) for f in self.factors]

    @cached_property
    def pattern(self) -> Matrices:
        """Nonzero wherever some group's matrices can be."""
        entries = np.abs([placement.fixed for placement in self.placements]).max(axis=0)
        entries[np.concatenate([placement.slots for placement in self.placements])] = 1.0
        return self.unflatten(entries)

    @cached_property
    def unit_anchors(self) -> dict[tuple[int, int], Parameter]:
        """By group and factor, the fixed loading or else variance that sets the factor's unit."""
        return {
            (row.group, self.position[row.lhs]): row
            for row in reversed(self.table)
            if row.value and row.lhs in self.factors and (row.op == "=~" or row.lhs == row.rhs)
        }

    @cached_property
    def origin_anchors(self) -> dict[tuple[int, int], Parameter]:
        """By group and factor, the fixed mean or else item location that sets its origin."""
        fixed = [row for row in reversed(self.table) if row.value is not None]
        anchors = {
            (row.group, f): row
            for row in fixed
            for f, names in enumerate(self.indicators)
            if row.lhs in names and self.is_location(row)
        }
        means = (row for row in fixed if row.op == "~1" and row.lhs in self.factors)
        return anchors | {(row.group, self.position[row.lhs]): row for row in means}

    @cached_property
    def fixed_thresholds(self) -> list[list[Parameter]]:
        """By group, the thresholds that the user fixed."""
        fixed = [row for row in self.table if row.is_threshold and row.value is not None]
        fixed = [row for row in fixed if row.lhs not in self.factors]
        return [[row for row in fixed if row.group == g] for g in range(self.n_groups)]

    @cached_property
    def given_starts(self) -> dict[int, float]:
        """The free parameters that have a `start()` modifier, and its values."""
        return {r.free: r.start for r in self.table if r.free >= 0 and r.start is not None}

    def is_location(self, row: Parameter) -> bool:
        """Whether a row is an ordinal item's threshold or a numeric item's intercept."""
        if row.op != "~1" or row.lhs in self.factors:
            return row.is_threshold
        return not self.items.ordinal[self.position[row.lhs]]

    def names(self, group_labels: Sequence[object] = ()) -> list[str]:
        """A name for each free parameter: its label, else `f=~x2`, or `f=~x2[group]` if needed."""
        rows = [row for row in self.table if row.free >= 0]
        first = {row.free: row for row in reversed(rows)}
        shared = Counter(row.free for row in rows)
        return [
            row.label
            or row.name
            + (f"[{group_labels[row.group]}]" if group_labels and shared[i] == 1 else "")
            for i, row in sorted(first.items())
        ]

    def freeing(self, rows: Sequence[Parameter]) -> Layout:
        """A layout in which these fixed or determined rows are free, and placed last.

        Each is tied across groups, unless constraints determine it differently in them.
        """
        ties = {row: (row.key, row.terms, row.offset) for row in rows}
        places = {tie: self.n_free + i for i, tie in enumerate(dict.fromkeys(ties.values()))}
        table = [row.freed(places[ties[row]]) if row in ties else row for row in self.table]
        return self.with_table(table)

    def with_table(self, table: Sequence[Parameter]) -> Layout:
        """The layout of another table for the same variables."""
        return Layout(table, self.items, self.factors, self.n_first_order)

    def slots(self, row: Parameter) -> list[int]:
        """The flat entries that a row fills."""
        at, i = self._numbered, self.position[row.lhs]
        latent = row.lhs in self.factors
        if row.is_extra:
            return [at.extras[i, list(self.items.families[i].extras).index(row.rhs)]]
        if row.is_threshold:
            return [at.thresholds[i, int(row.rhs[1:]) - 1]]
        if row.op == "~1":
            return [(at.factor_means if latent else at.intercepts)[i]]
        j = self.position[row.rhs]
        if row.op == "=~":
            return [(at.paths if row.rhs in self.factors else at.loadings)[j, i]]
        cov = at.factor_cov if latent else at.residual_cov
        if i != j:
            return [cov[i, j], cov[j, i]]
        return [cov[i, i]] if latent else [cov[i, i], at.residual_var[i]]

    def _placement(self, rows: Sequence[Parameter]) -> Placement:
        fixed = self.blank.flat()
        moves: list[tuple[int, int, float]] = []
        for row in rows:
            for slot in self.slots(row):
                fixed[slot] = row.offset if row.value is None else row.value
                moves += [(slot, *term) for term in row.slopes]
        slots, sources, weights = np.array(moves).reshape(-1, 3).T.copy()
        return Placement(fixed, slots.astype(np.intp), sources.astype(np.intp), weights)
