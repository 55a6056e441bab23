"""Which parameters a stability test looks at, and which it allows to change freely."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lvmodels.arrays import Floats, Mask
from lvmodels.errors import ModelError, suggestion
from lvmodels.estimation.solve import Solution
from lvmodels.linalg import column_basis
from lvmodels.spec.layout import Layout

#: "all", "items", or names of items and of free parameters.
type Parameters = str | Sequence[str]


@dataclass(frozen=True)
class Focus:
    """The free parameters of `layout` that are `tested`, net of changes in the `nuisance` ones."""

    layout: Layout
    tested: Mask
    nuisance: Mask

    @classmethod
    def of(cls, layout: Layout, parameters: Parameters, group_labels: Sequence[object]) -> Focus:
        """Read a `parameters` option."""
        wanted: list[Any] = (
            list(parameters) if isinstance(parameters, list | tuple) else [parameters]
        )
        if wanted == ["all"]:
            return cls(layout, np.ones(layout.n_free, bool), np.zeros(layout.n_free, bool))
        wanted = list(layout.items.names) if wanted == ["items"] else wanted
        if not wanted or not set(layout.items.names).issuperset(map(str, wanted)):
            tested = _named(layout, wanted, group_labels)
            return cls(layout, tested, ~tested)
        # Whole items are compared with the rest, whatever the trait does and whichever anchors it.
        wide = with_every_anchor_free(layout)
        subjects = np.empty(wide.n_free, object)
        for row in wide.table:
            if row.free >= 0:
                subjects[row.free] = row.subject
        return cls(wide, np.isin(subjects, wanted), np.isin(subjects, wide.factors))

    def decorrelated(self, solution: Solution) -> tuple[Floats, Floats]:
        """Orthonormal contributions: of the tested net of the nuisance, and of the nuisance."""
        contributions = centred(solution.contributions(self.layout), solution)
        if self.tested.all():
            return column_basis(contributions), contributions[:, :0]
        both = column_basis(contributions[:, self.tested | self.nuisance])
        overlap = both.T @ column_basis(contributions[:, self.nuisance])
        nuisance, z = np.hsplit(np.linalg.qr(overlap, mode="complete").Q, [overlap.shape[1]])
        return both @ z, both @ nuisance


def _named(layout: Layout, wanted: list[str], group_labels: Sequence[object]) -> Mask:
    names, named = layout.names(group_labels), np.zeros(layout.n_free, bool)
    for name in wanted or [""]:
        spellings = {str(name), "".join(str(name).split())}
        chosen = [
            row.free
            for row in layout.table
            if row.free >= 0 and {row.subject, row.name, names[row.free]} & spellings
        ]
        if not chosen:
            raise ModelError(
                f"{name!r} is not 'all', 'items', an item or a free parameter."
                f"{suggestion(name, ['all', 'items', *names])}"
            )
        named[chosen] = True
    return named


def centred(contributions: Floats, solution: Solution) -> Floats:
    """Contributions that sum to zero exactly, as at a posterior mode they would not."""
    responses = solution.estimator.responses
    mean = np.ones(len(contributions)) @ contributions / len(contributions)
    if responses.sampling_weights is None:
        return contributions - mean
    return contributions - np.outer(responses.weights, mean)


def with_every_anchor_free(layout: Layout) -> Layout:
    """The layout with first-order factors' means and variances free, and the items' anchors too.

    Linear constraints are lifted, as they may be anchors and would make one item move another.
    """
    first_order = layout.factors[: layout.n_first_order]
    anchors = {*layout.unit_anchors.values(), *layout.origin_anchors.values()}
    on_items = {row.key for row in anchors if row.subject not in layout.factors}
    fixed = [
        row
        for row in layout.table
        if row.free < 0
        and (
            row.terms
            or row.key in on_items
            or (row.lhs in first_order and row.rhs in ("", row.lhs))
        )
    ]
    return layout.freeing(fixed) if fixed else layout
