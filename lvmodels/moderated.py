"""A fitted moderated model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lvmodels.errors import ModelError, require_choice
from lvmodels.fit import Fit
from lvmodels.generating.answers import Seed
from lvmodels.io.saving.moderations import save_moderation
from lvmodels.moderation.analysis import Moderation
from lvmodels.moderation.bias import Bias
from lvmodels.reporting.bias import main_gaps
from lvmodels.reporting.moderated_report import ModeratedReport
from lvmodels.scoring.predictors import names_of
from lvmodels.scoring.priors import Prior

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from lvmodels.bayes.moderated_posterior import ModeratedPosterior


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
    _asked: Mapping[str, Any] = field(default_factory=dict)  # what `sample` is to honour too

    @property
    def covariates(self) -> list[str]:
        """The columns that may move the model."""
        return self.moderation.calibration.basis.names

    @property
    def converged(self) -> bool:
        """Whether the search settled."""
        return self.moderation.converged

    @property
    def status(self) -> str:
        """Convergence in words."""
        return self._report.status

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

    def plausible_values(
        self,
        n: int = 10,
        data: pd.DataFrame | None = None,
        *,
        condition_on: Sequence[str] = (),
        seed: Seed = None,
    ) -> xr.DataArray:
        """Draws x people x first-order factors, for `pool_regression` and other pooled analyses.

        Each comes under another draw of the effects, so they carry the doubt about bias.

        Parameters
        ----------
        n
            How many for each person.
        data
            New rows; by default the fitted ones. A row without answers gets NaN.
        condition_on
            Columns beside the model's covariates whose effects the values are to keep.
        seed
            Makes the draws repeatable.
        """
        from lvmodels.moderation.plausible import plausible_values

        if not isinstance(n, int | np.integer) or n < 1:
            raise ModelError(f"n must be a whole number of at least 1, not {n!r}.")
        calibration, rng = self.moderation.calibration, np.random.default_rng(seed)
        offsets = calibration.drawn_offsets(self._rows(data), n, rng)
        return plausible_values(calibration, self._rows(data), offsets, names_of(condition_on), rng)

    def sample(self, **options: Any) -> ModeratedPosterior:
        """Draw the model by NUTS, under a sparsity prior. The options are those of `Model.sample`.

        Only the trait's mean and SD and the items' locations and slopes move. The `priors` and
        `force` of `Model.moderate` hold, but must be passed again to a model that was loaded.
        """
        from lvmodels.bayes.moderated_posterior import sample_moderated

        model, problem = self.single.model, self.single.problem
        return sample_moderated(model, problem, self.moderation, **{**self._asked, **options})

    def __repr__(self) -> str:
        return f"<Moderated model of {self._report.headline}>"

    def _repr_html_(self) -> str:
        return self._report.display()

    def summary(self) -> str:
        """The biased items and the gaps, how each covariate was used, and the effects, as text."""
        return self._report.text()

    def plot_gaps(self) -> Figure:
        """Naive and adjusted gaps. Of many levels, the commonest and those that move most."""
        from lvmodels.reporting.bias_plots import plot_gaps

        return plot_gaps(main_gaps(self.bias()))

    def plot_bias(self) -> Figure:
        """Items by covariates, with the largest effect of each flagged pair."""
        from lvmodels.reporting.bias_plots import plot_bias

        return plot_bias(self.bias())

    def plot_effects(
        self, covariates: Sequence[str] | None = None, subjects: Sequence[str] | None = None
    ) -> Figure:
        """Each of the `effects` along its covariate, against the average person, with a 95% band.

        `covariates` and `subjects`, which are items and factors, choose some.
        """
        from lvmodels.reporting.effect_plots import plot_effects

        calibration, effects = self.moderation.calibration, self.effects
        movable = [direction.subject for direction in calibration.directions.each]
        choices = ("covariate", covariates, self.covariates), ("subject", subjects, movable)
        for column, chosen, known in choices:
            if chosen is not None:
                for name in names_of(chosen):
                    require_choice(f"Each {column}", name, names_of(known))
                effects = effects[effects[column].isin(names_of(chosen))]
        return plot_effects(calibration, effects)

    def report(self, path: str | Path) -> None:
        """Write a self-contained HTML report."""
        self._report.write(path)

    def save(self, path: str | Path, include_data: bool = False) -> None:
        """Write the model to a file that `lvmodels.load` reads; without the rows unless asked."""
        save_moderation(self.single, self.moderation, path, include_data)

    @property
    def _report(self) -> ModeratedReport:
        return ModeratedReport(self.single, self.moderation)

    def _rows(self, data: pd.DataFrame | None) -> pd.DataFrame:
        return self.single.problem.data if data is None else data
