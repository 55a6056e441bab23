"""A sampled model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from lvmodels.arrays import Floats
from lvmodels.bayes import convergence, diagnostics, free, predictive, scores
from lvmodels.errors import ModelError
from lvmodels.fit import Fit
from lvmodels.inference.consistency import PRIORS
from lvmodels.inference.parameters import row_labels
from lvmodels.problem import Problem
from lvmodels.scoring import plausible
from lvmodels.scoring.calibration import Calibration
from lvmodels.scoring.predictors import names_of
from lvmodels.scoring.priors import Prior
from lvmodels.scoring.simulate import Seed
from lvmodels.spec.definitions import Definitions

if TYPE_CHECKING:
    from lvmodels.model import Model


@dataclass(repr=False, eq=False)
class Posterior:
    """Draws of the parameters, and all that follows from them.

    Methods that take `data` default to the fitted rows. Those that take `draws` use that many,
    evenly spaced through the chains. `prior` and `within_group` are as in `Fit.scores`.

    Attributes
    ----------
    theta
        Chains x draws x free parameters, in the order of a fit's `contributions`.
    idata
        What `pm.sample` returned, for ArviZ.
    """

    model: Model
    problem: Problem
    theta: Floats
    group_sizes: Floats
    idata: xr.DataTree

    @classmethod
    def of(cls, model: Model, problem: Problem, idata: xr.DataTree) -> Posterior:
        """Wrap the draws of a prepared problem."""
        sizes = np.bincount(problem.sample.group, minlength=problem.layout.n_groups).astype(float)
        return cls(model, problem, free.free_draws(problem.layout, idata), sizes, idata)

    @classmethod
    def from_idata(cls, model: Model, data: pd.DataFrame, idata: xr.DataTree) -> Posterior:
        """Wrap your own `pm.sample` of ``model.to_pymc(data)``, extended or not."""
        model.refuse_regressions("sampling", "Use model.fit.")
        return cls.of(model, model.prepare(data), idata)

    @cached_property
    def convergence(self) -> pd.DataFrame:
        """Each free parameter's r_hat, ess_bulk and ess_tail."""
        return convergence.table(self.theta, self.problem.names)

    @property
    def divergences(self) -> int:
        """The number of divergent transitions after tuning."""
        stats: Any = self.idata.children.get("sample_stats", {})
        return int(stats["diverging"].sum()) if "diverging" in stats else 0

    @property
    def converged(self) -> bool:
        """R-hat below 1.01, 100 effective draws per chain, and no divergences."""
        return not convergence.faults(self.convergence, self.divergences, len(self.theta))

    @property
    def status(self) -> str:
        """Convergence in words, with what to do if it is poor."""
        return convergence.status(self.convergence, self.divergences, len(self.theta))

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """The parameter table, with posterior means (est), SDs and 90% intervals."""
        table, draws = self.problem.layout.table, self._flat
        definitions = Definitions(self.model.structure, table)
        used = [table[i] for i in definitions.places]
        inputs = [draws[:, r.free] if r.free >= 0 else np.full(len(draws), r.value) for r in used]
        draws = np.hstack([draws, definitions(np.reshape(inputs, (len(used), len(draws)))).T])
        places = [*(row.free for row in table), *range(self.problem.layout.n_free, draws.shape[1])]
        fixed = [row.value or 0.0 for row in table] + [0.0] * len(definitions.statements)
        lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
        columns = {
            "est": draws.mean(axis=0),
            "sd": draws.std(axis=0),
            "lower": lower,
            "upper": upper,
        }
        frame = pd.DataFrame(row_labels(self.problem, definitions))
        for name, column in columns.items():
            frame[name] = np.where(frame["free"], column[places], 0.0 if name == "sd" else fixed)
        return frame

    @property
    def calibration(self) -> Calibration:
        """The item parameters and trait distributions at the posterior mean."""
        return self._at(self._flat.mean(axis=0)).calibration

    def calibrations(self, draws: int) -> list[Calibration]:
        """The same at evenly spaced draws; at every draw if there are no more than that."""
        if not (isinstance(draws, int | np.integer) and draws >= 1):
            raise ModelError(f"The number of draws must be a positive whole number, not {draws!r}.")
        total = len(self._flat)
        places = (np.arange(min(draws, total)) + 0.5) * total / min(draws, total)
        return [self._at(theta).calibration for theta in self._flat[places.astype(int)]]

    def scores(
        self,
        data: pd.DataFrame | None = None,
        prior: Prior = "pooled",
        within_group: bool = False,
        interval: float = 0.9,
        draws: int = 200,
    ) -> xr.Dataset:
        """Scores that carry the uncertainty of the item parameters, by person and factor.

        Returns
        -------
        `score` and `sd`, the posterior mean and SD; `lower` and `upper`, an equal-tailed
        `interval`; and `calibration_sd`, the part of `sd` that is due to the parameters. A row
        without answers gets NaN.
        """
        calibrations = self.calibrations(draws)
        return scores.posterior_scores(
            calibrations, self._rows(data), prior, within_group, interval
        )

    def plausible_values(
        self,
        n: int = 10,
        data: pd.DataFrame | None = None,
        *,
        condition_on: str | Sequence[str] = (),
        prior: Prior = "group",
        within_group: bool = False,
        seed: Seed = None,
    ) -> xr.DataArray:
        """`n` draws x people x factors, each under its own draw of the item parameters.

        `condition_on` names the columns that `pool_regression` will use as predictors. The values
        are then drawn under a regression of the first-order factors on them and on the group.
        """
        calibrations = self.calibrations(n)
        if len(calibrations) < n:
            raise ModelError(f"{n} plausible values need as many draws, not {len(calibrations)}.")
        columns, rng = names_of(condition_on), np.random.default_rng(seed)
        return plausible.plausible_values(
            calibrations, self._rows(data), prior, within_group, columns, rng
        )

    def shrinkage(
        self,
        data: pd.DataFrame | None = None,
        prior: Prior = "pooled",
        within_group: bool = False,
        draws: int = 200,
    ) -> diagnostics.Shrinkage:
        """How reliable each score is, and how far the prior pulls it in."""
        data = self._rows(data)
        found = self.scores(data, prior, within_group, draws=draws)
        return diagnostics.Shrinkage.of(self.calibration, data, found, prior, within_group)

    def prior_sensitivity(
        self,
        data: pd.DataFrame | None = None,
        priors: Sequence[Prior] = ("pooled", "group", "fixed"),
        draws: int = 200,
    ) -> diagnostics.PriorSensitivity:
        """How far each score moves when the first of the `priors` gives way to the others."""
        data = self._rows(data)
        found = {str(prior): self.scores(data, prior, draws=draws)["score"] for prior in priors}
        return diagnostics.PriorSensitivity.of(self.calibration, data, found)

    def consistency(
        self, data: pd.DataFrame | None = None, priors: Sequence[Prior] = PRIORS, draws: int = 100
    ) -> diagnostics.PosteriorConsistency:
        """The scores that the same answers would get in each group, over posterior draws."""
        return diagnostics.PosteriorConsistency.of(
            self.calibrations(draws), self._rows(data), priors
        )

    def person_fit(
        self, data: pd.DataFrame | None = None, draws: int = 100, seed: Seed = None
    ) -> predictive.PersonFit:
        """How surprising each person's answers are, given their own trait."""
        rng = np.random.default_rng(seed)
        return predictive.PersonFit.of(self.calibrations(draws), self._rows(data), rng)

    def predictive_checks(
        self, data: pd.DataFrame | None = None, draws: int = 200, seed: Seed = None
    ) -> predictive.PredictiveChecks:
        """Category shares, sum scores and item-pair correlations, against replicated surveys."""
        rng = np.random.default_rng(seed)
        return predictive.PredictiveChecks.of(self.calibrations(draws), self._rows(data), rng)

    def stability(self, covariates: Sequence[str], *args: Any, **options: Any) -> pd.DataFrame:
        """`Fit.stability`, on the likelihood's centred contributions at the posterior mean."""
        try:
            self.model.choose_estimator("ml")
        except ModelError:
            raise ModelError(
                "This model has no marginal likelihood whose contributions could be tested. Use "
                "model.fit(data).stability(...)."
            ) from None
        return self._at(self._flat.mean(axis=0)).stability(covariates, *args, **options)

    def loo(self, **options: Any) -> Any:
        """`az.loo`, leaving out one person at a time with their factors integrated out."""
        import arviz as az

        if "answers" not in self.idata.children.get("log_likelihood", {}):
            raise ModelError(
                "LOO needs each person's marginal log-likelihood, which these draws lack. Sample "
                "with log_likelihood=True; a model whose factors are sampled has none."
            )
        return az.loo(self.idata, var_name="answers", **options)

    def save(self, path: str | Path, include_data: bool = False) -> None:
        """Write the draws to a file that `lvmodels.load` reads; without the rows unless asked."""
        from lvmodels.io.saving.posteriors import save_posterior

        save_posterior(self, path, include_data)

    def __repr__(self) -> str:
        chains, draws, n_free = self.theta.shape
        people = f"{self.group_sizes.sum():,.0f} people"
        size = f"{chains} chain(s) of {draws:,} draws"
        return f"Posterior of {n_free} parameters from {people}: {size}.\n{self.status}"

    @property
    def _flat(self) -> Floats:
        return self.theta.reshape(-1, self.theta.shape[-1])

    def _at(self, theta: Floats) -> Fit:
        return Fit(self.model, self.problem, theta, self.group_sizes, True, [])

    def _rows(self, data: pd.DataFrame | None) -> pd.DataFrame:
        return self.problem.data if data is None else data
