"""Which parameters a stability test looks at, and which it allows to change freely."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lvmodels.arrays import Floats, Mask
from lvmodels.errors import ModelError, suggestion
from lvmodels.estimation.base import column_basis
from lvmodels.estimation.solve import Solution
from lvmodels.spec.layout import Layout

#: "all", "items", or names of items and of free parameters.
type Parameters = str | Sequence[str]


@dataclass(frozen=True)
class Focus:
    """`nuisance` marks the free parameters of `layout` whose changes are projected out."""

    layout: Layout
    nuisance: Mask

    @classmethod
    def of(cls, layout: Layout, parameters: Parameters, group_labels: Sequence[object]) -> "Focus":
        """Read a `parameters` option."""
        if isinstance(parameters, str) and parameters == "all":
            return cls(layout, np.zeros(layout.n_free, bool))
        if isinstance(parameters, str) and parameters == "items":
            wide = with_trait_moments(layout)
            nuisance = np.zeros(wide.n_free, bool)
            nuisance[[r.free for r in wide.table if r.free >= 0 and r.subject in wide.factors]] = (
                True
            )
            return cls(wide, nuisance)
        names = layout.names(group_labels)
        nuisance = np.ones(layout.n_free, bool)
        for wanted in [parameters] if isinstance(parameters, str) else parameters:
            spellings = wanted, "".join(wanted.split())
            chosen = [
                row.free
                for row in layout.table
                if row.free >= 0 and {row.subject, row.name, names[row.free]} & set(spellings)
            ]
            if not chosen:
                known = ["all", "items", *names]
                raise ModelError(
                    f"{wanted!r} is not 'all', 'items', an item or a free parameter."
                    f"{suggestion(wanted, known)}"
                )
            nuisance[chosen] = False
        if nuisance.all():
            raise ModelError("Name at least one parameter to test.")
        return cls(layout, nuisance)

    @cached_property
    def has_nuisance(self) -> bool:
        """Whether anything is projected out."""
        return bool(self.nuisance.any())

    def decorrelated(self, solution: Solution) -> Floats:
        """Orthonormal contributions of the focus, net of what the nuisance could explain."""
        contributions = centred(solution.contributions(self.layout), solution)
        z = column_basis(contributions)
        if not self.has_nuisance:
            return z
        overlap = z.T @ column_basis(contributions[:, self.nuisance])
        return z @ np.linalg.qr(overlap, mode="complete").Q[:, overlap.shape[1] :]


def centred(contributions: Floats, solution: Solution) -> Floats:
    """Contributions that sum to zero exactly, as at a posterior mode they would not."""
    responses = solution.estimator.responses
    mean = np.ones(len(contributions)) @ contributions / len(contributions)
    return contributions - (
        mean if responses.sampling_weights is None else np.outer(responses.weights, mean)
    )


def with_trait_moments(layout: Layout) -> Layout:
    """The layout with each first-order factor's mean and variance free, even if they anchor it."""
    first_order = layout.factors[: layout.n_first_order]
    fixed = [
        row
        for row in layout.table
        if row.free < 0 and row.lhs in first_order and (row.op == "~1" or row.lhs == row.rhs)
    ]
    return layout.freeing(fixed) if fixed else layout
