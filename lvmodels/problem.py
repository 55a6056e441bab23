"""A model laid out for one data set: what a fit, a posterior and a forest all start from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lvmodels.arrays import Ints
from lvmodels.data.codebook import Codebook
from lvmodels.data.responses import Responses
from lvmodels.errors import DataError, FitError
from lvmodels.estimation.penalty import Penalty
from lvmodels.estimation.solve import Solution, solve
from lvmodels.spec.layout import Layout


@dataclass(frozen=True)
class Problem:
    """The parameters to estimate and, unless this was loaded without them, the rows."""

    codebook: Codebook
    layout: Layout
    estimator: str
    unlinked: Sequence[object]
    weights: str | None = None
    cluster: str | None = None
    penalty: Penalty | None = None
    _data: pd.DataFrame | None = None
    _responses: Responses | None = None

    @property
    def data(self) -> pd.DataFrame:
        """The user's data frame."""
        if self._data is None:
            raise DataError(
                "This was saved without the respondents' rows. Pass data, as in scores(data), or "
                "save it with include_data=True."
            )
        return self._data

    @property
    def has_data(self) -> bool:
        """Whether the rows are at hand."""
        return self._data is not None

    @cached_property
    def responses(self) -> Responses:
        """Every row of the data, encoded."""
        if self._responses is not None:
            return self._responses
        return self.codebook.encode(self.data, self.weights, self.cluster)

    @cached_property
    def rows(self) -> Ints:
        """The places of the rows that inform the estimates."""
        return np.flatnonzero(self.responses.usable)

    @cached_property
    def sample(self) -> Responses:
        """Those rows, encoded."""
        everyone = len(self.rows) == len(self.responses)
        return self.responses if everyone else self.responses.take(self.rows)

    @cached_property
    def names(self) -> list[str]:
        """The free parameters' names."""
        return self.layout.names(self.codebook.group_labels)

    @property
    def is_outnumbered(self) -> bool:
        """Whether marginal ML has as many parameters as people, which absorb their gradients."""
        is_marginal = self.estimator == "ml" and self.layout.items.any_ordinal
        return is_marginal and len(self.sample) <= self.layout.n_free + 1

    def refuse_if_outnumbered(self, what: str) -> None:
        """For analyses that judge people's gradients net of the free parameters."""
        if self.is_outnumbered:
            raise FitError(
                f"{what} need more people than free parameters, but there are {len(self.sample)} "
                f"people and {self.layout.n_free} parameters. Use fewer items."
            )

    def solve(self) -> Solution:
        """Estimate the parameters on the whole sample."""
        solution = solve(self.layout, self.sample, self.estimator, self.penalty)
        if self.layout.is_constrained and not solution.converged and self.penalty is None:
            self._refuse_contradicted_constraints()
        return solution

    def _refuse_contradicted_constraints(self) -> None:
        determined = [row for row in self.layout.table if row.terms]
        if solve(self.layout.freeing(determined), self.sample, self.estimator).converged:
            raise FitError(
                f"The fit converges only without the constraints (==) on "
                f"{', '.join(dict.fromkeys(row.label or row.name for row in determined))}. The "
                "data contradict them; check their signs and sizes against the free estimates."
            )
