"""A fitted moderated model."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lvmodels.fit import Fit
from lvmodels.io.saving.moderations import save_moderation
from lvmodels.moderation.analysis import Moderation
from lvmodels.moderation.bias import Bias
from lvmodels.scoring.priors import Prior


@dataclass(repr=False, eq=False)
class Moderated:
    """A model whose trait and items move with covariates; see `Model.moderate`.

    Attributes
    ----------
    single
        The one model for everyone, whose origin and unit the scores keep.
    """

    single: Fit
    moderation: Moderation

    @property
    def covariates(self) -> list[str]:
        """The columns that may move the model."""
        return self.moderation.calibration.basis.names

    @property
    def converged(self) -> bool:
        """Whether the search settled."""
        return self.moderation.converged

    @property
    def effects(self) -> pd.DataFrame:
        """What moves: each `parameter` of a `subject` whose 95% interval leaves out 0.

        `effect` compares a covariate's `level` with its `reference`, the others being equal. A
        factor's mean is in trait SDs, and an item's location in logits, probits or residual SDs.
        """
        return self.moderation.effects

    def bias(self) -> Bias:
        """Which items are biased along which covariate, and the gaps between groups that remain."""
        return self.moderation.bias

    def scores(self, data: pd.DataFrame | None = None, prior: Prior = "pooled") -> pd.DataFrame:
        """Each person's posterior mean and its error, from the items as they work for that person.

        Parameters
        ----------
        data
            New rows, with the items and covariates; by default the fitted ones.
        prior
            ``"group"`` is the trait's distribution at the person's covariates. ``"pooled"``,
            ``"fixed"`` and ``(mean, sd)`` give everyone the same, as in `Fit.scores`.
        """
        return self.moderation.calibration.scores(self._rows(data), prior)

    def loglik(self, data: pd.DataFrame | None = None) -> pd.Series:
        """Each row's marginal log-likelihood given its covariates; see `Fit.loglik`."""
        return self.moderation.calibration.loglik(self._rows(data))

    def save(self, path: str | Path, include_data: bool = False) -> None:
        """Write the model to a file that `lvmodels.load` reads; without the rows unless asked."""
        save_moderation(self.single, self.moderation, path, include_data)

    def _rows(self, data: pd.DataFrame | None) -> pd.DataFrame:
        return self.single.problem.data if data is None else data
