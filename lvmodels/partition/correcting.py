"""The moderated model with subgroups of its own, from which a default forest scores people."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from lvmodels import limits
from lvmodels.errors import FitError, FitWarning, LVError
from lvmodels.estimation.solve import LIKELIHOODS
from lvmodels.fit import Fit
from lvmodels.moderated import Moderated
from lvmodels.moderation.analysis import Moderation, check_request, moderate
from lvmodels.moderation.basis import Basis
from lvmodels.moderation.bias import Bias
from lvmodels.moderation.held_out import held_out_gains

if TYPE_CHECKING:
    import xarray as xr

__all__ = ["Bias", "Correction"]


@dataclass(eq=False)
class Correction:
    """Fitted when first needed, so that a forest grown only for its subgroups does not wait."""

    root: Fit
    covariates: Sequence[str]
    anchors: Sequence[str]

    @property
    def obstacle(self) -> str:
        """Why the root cannot be moderated; empty if it can."""
        if self.root.estimator not in LIKELIHOODS:
            return "it was not fitted by maximum likelihood"
        if len(self.root.model.items) > limits.MODERATED_ITEMS:
            return f"it has more than {limits.MODERATED_ITEMS} items"
        if self.root.problem.is_outnumbered:
            return "it has more free parameters than there are people"
        if not (self.root.converged and self.root.admissible):
            return "the fit to everyone is inadmissible"
        return "" if self._basis else "no covariate tells people apart"

    @cached_property
    def moderation(self) -> Moderation:
        """The estimates and their tables."""
        root = self.root
        if self.obstacle or self._basis is None:
            raise FitError(f"The forest's model cannot be moderated, as {self.obstacle}.")
        check_request(root.problem, self.covariates, self.anchors)
        fitted = moderate(
            root.problem, root.solution, root.calibration, self._basis, self.anchors, subgroups=True
        )
        if not fitted.converged:
            warnings.warn("The forest's moderated model did not converge.", FitWarning, 4)
        return fitted

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """See `held_out_gains`. It has no rows where too few people are left to refit on."""
        names = self.moderation.calibration.basis.names
        try:
            return held_out_gains(self.root.problem, self.root.calibration, names, self.anchors)
        except LVError:
            return pd.DataFrame(columns=["gain", "se", "n"], dtype=float).rename_axis("over")

    def plausible_values(
        self, n: int, data: pd.DataFrame | None, condition_on: Sequence[str], seed: int | None
    ) -> xr.DataArray:
        """See `Moderated.plausible_values`."""
        moderated = Moderated(self.root, self.moderation)
        return moderated.plausible_values(n, data, condition_on=condition_on, seed=seed)

    @cached_property
    def _basis(self) -> Basis | None:
        problem = self.root.problem
        data = problem.data[list(self.covariates)].iloc[problem.rows]
        try:
            return Basis.learn(data, self.covariates, problem.sample.weights, for_forest=True)
        except LVError:
            return None
