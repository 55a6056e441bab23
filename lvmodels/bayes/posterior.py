"""A sampled model."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from lvmodels.arrays import Floats
from lvmodels.bayes import convergence, diagnostics, free, pointwise, predictive, scores
from lvmodels.bayes.draws import AtDraw, Draws, find_scope
from lvmodels.errors import ConvergenceWarning, ModelError
from lvmodels.generating.answers import Seed
from lvmodels.inference.consistency import PRIORS
from lvmodels.inference.estimates import Estimates
from lvmodels.inference.parameters import row_labels
from lvmodels.problem import Problem
from lvmodels.scoring import plausible
from lvmodels.scoring.predictors import names_of
from lvmodels.scoring.priors import Prior
from lvmodels.spec.definitions import Definitions
from lvmodels.specification import Specification

_WITH_REGRESSIONS = "It has parameters, scores, loo and predictive."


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
    name
        That of the nested `pm.Model` which holds this scale, if there is one.
    """

    model: Specification
    problem: Problem
    theta: Floats
    group_sizes: Floats
    idata: xr.DataTree
    name: str = ""

    @classmethod
    def of(
        cls, model: Specification, problem: Problem, idata: xr.DataTree, name: str = "", **more: Any
    ) -> Self:
        """Wrap the draws of a prepared problem."""
        sizes = np.bincount(problem.sample.group, minlength=problem.layout.n_groups).astype(float)
        theta = free.free_draws(problem.layout, idata, name)
        return cls(model, problem, theta, sizes, idata, name, **more)

    def warn_unless_converged(self) -> Self:
        """As `Model.sample` does."""
        if not self.converged:
            warnings.warn(self.status, ConvergenceWarning, stacklevel=3)
        return self

    @classmethod
    def from_idata(
        cls, model: Specification, data: pd.DataFrame, idata: xr.DataTree, name: str | None = None
    ) -> Posterior:
        """Wrap your own `pm.sample` of a model that holds ``model.to_pymc(data)``.

        `name` is that of the nested `pm.Model`, if the draws hold several scales like this one.
        """
        problem = model.prepare(data)
        return cls.of(model, problem, idata, find_scope(problem, idata) if name is None else name)

    @cached_property
    def convergence(self) -> pd.DataFrame:
        """The r_hat, ess_bulk and ess_tail of each free parameter, and of your own variables."""
        moves = np.ptp(self.theta, axis=(0, 1)) != 0  # one that you fixed has no R-hat
        moves |= not moves.any()
        ours = convergence.table(self.theta[..., moves], list(compress(self.problem.names, moves)))
        posterior = self.idata["posterior"].to_dataset()
        return pd.concat([ours, convergence.other_variables(posterior, self._draws.variables)])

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
        table, draws = self.problem.layout.table, self._draws.flat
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
    def calibration(self) -> AtDraw:
        """The item parameters and trait distributions at the posterior mean."""
        self.model.refuse_regressions("this part of a posterior", _WITH_REGRESSIONS)
        return self._draws.mean(self.group_sizes)

    def calibrations(self, draws: int) -> list[AtDraw]:
        """The same at evenly spaced draws; at every draw if there are no more than that."""
        self.model.refuse_regressions("this part of a posterior", _WITH_REGRESSIONS)
        return [self._draws.at(d, self.group_sizes) for d in self._draws.spaced(draws)]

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
        if self.model.structure.has_regressions:
            thetas, data = self._draws.flat[self._draws.spaced(draws)], self._rows(data)
            frames = (
                self._at(t).calibration.scores(data, "eap", prior, within_group) for t in thetas
            )
            return scores.mixed_scores(list(frames), prior, interval)
        calibrations = self.calibrations(draws)
        data = self._rows(data, calibrations[0].shared_prior(prior, within_group) is None)
        return scores.posterior_scores(calibrations, data, prior, within_group, interval)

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
        own_priors = not columns and calibrations[0].shared_prior(prior, within_group) is None
        data = self._rows(data, own_priors)
        if not calibrations[0].differs_by_person(own_priors):
            return plausible.plausible_values(calibrations, data, prior, within_group, columns, rng)
        if columns:
            self._refuse_personal("condition_on", own_priors)
        return scores.personal_values(calibrations, data, prior, within_group, rng)

    def shrinkage(
        self,
        data: pd.DataFrame | None = None,
        prior: Prior = "pooled",
        within_group: bool = False,
        draws: int = 200,
    ) -> diagnostics.Shrinkage:
        """How reliable each score is, and how far the prior pulls it in."""
        self._refuse_personal("shrinkage", own_priors=False)
        data = self._rows(data)
        scored = self.scores(data, prior, within_group, draws=draws)
        return diagnostics.Shrinkage.of(self.calibration, data, scored, prior, within_group)

    def prior_sensitivity(
        self,
        data: pd.DataFrame | None = None,
        priors: Sequence[Prior] = ("pooled", "group", "fixed"),
        draws: int = 200,
    ) -> diagnostics.PriorSensitivity:
        """How far each score moves when the first of the `priors` gives way to the others."""
        data = self._rows(data)
        by_prior = {str(prior): self.scores(data, prior, draws=draws)["score"] for prior in priors}
        return diagnostics.PriorSensitivity.of(self.calibration, data, by_prior)

    def consistency(
        self, data: pd.DataFrame | None = None, priors: Sequence[Prior] = PRIORS, draws: int = 100
    ) -> diagnostics.PosteriorConsistency:
        """The scores that the same answers would get in each group, over posterior draws."""
        self._refuse_personal("consistency", own_priors=True)
        return diagnostics.PosteriorConsistency.of(
            self.calibrations(draws), self._rows(data), priors
        )

    def person_fit(
        self, data: pd.DataFrame | None = None, draws: int = 100, seed: Seed = None
    ) -> predictive.PersonFit:
        """How surprising each person's answers are, given their own trait."""
        rng = np.random.default_rng(seed)
        return predictive.PersonFit.of(self.calibrations(draws), self._rows(data, True), rng)

    def predictive_checks(
        self, data: pd.DataFrame | None = None, draws: int = 200, seed: Seed = None
    ) -> predictive.PredictiveChecks:
        """Category shares, sum scores and item-pair correlations, against replicated surveys."""
        rng = np.random.default_rng(seed)
        return predictive.PredictiveChecks.of(self.calibrations(draws), self._rows(data, True), rng)

    def stability(self, covariates: Sequence[str], *args: Any, **options: Any) -> pd.DataFrame:
        """`Fit.stability`, on the likelihood's centred contributions at the posterior mean."""
        if given := list(self._draws.effects.given):
            raise ModelError(
                f"The stability tests know the model's own parameters only, not {given[0]}. Use "
                "model.fit(data).stability(...)."
            )
        return self._at(self._draws.flat.mean(axis=0)).stability(covariates, *args, **options)

    def loo(self, **options: Any) -> Any:
        """`az.loo`, leaving out one person at a time with their factors integrated out."""
        return pointwise.loo(self._draws, **options)

    def predictive(self, draws: int = 1000, seed: Seed = None) -> xr.DataTree:
        """Observed and replicated answers for ArviZ's `plot_ppc_*` and `loo_pit`, at `draws` draws.

        Each item is a variable, over the people who answered it and in the data's own codes if
        those are numbers. Its log-likelihood is the whole person's, who is left out as a whole.
        """
        return pointwise.predictive_tree(self._draws, draws, np.random.default_rng(seed))

    def save(self, path: str | Path, include_data: bool = False) -> None:
        """Write the draws to a file that `lvmodels.load` reads; without the rows unless asked."""
        from lvmodels.bayes.saving import save_posterior

        save_posterior(self.model, self._draws, self.group_sizes, path, include_data)

    def __repr__(self) -> str:
        chains, draws, n_free = self.theta.shape
        people = f"{self.group_sizes.sum():,.0f} people"
        size = f"{chains} chain(s) of {draws:,} draws"
        return f"Posterior of {n_free} parameters from {people}: {size}.\n{self.status}"

    @cached_property
    def _draws(self) -> Draws:
        return Draws(self.problem, self.theta, self.idata, self.name)

    def _at(self, theta: Floats) -> Estimates:
        return Estimates(self.model, self.problem, theta, self.group_sizes, True, [])

    def _rows(self, data: pd.DataFrame | None, own_priors: bool = False) -> pd.DataFrame:
        if data is None:
            return self.problem.data
        if self._draws.effects.is_personal and not data.equals(self.problem.data):
            self._refuse_personal("Other data than the fitted", own_priors)
        return data

    def _refuse_personal(self, what: str, own_priors: bool) -> None:
        effects = self._draws.effects
        if effects.has_personal_items:
            raise ModelError(f"{what} cannot be used where item parameters differ by person.")
        if effects.is_personal and own_priors:
            raise ModelError(
                f"{what} cannot be used with the priors that trait_mean or trait_sd gave the "
                "fitted people. Scores under prior='pooled' need neither."
            )
