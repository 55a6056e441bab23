"""A sampled moderated model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lvmodels.arrays import Floats
from lvmodels.bayes import scores
from lvmodels.bayes.covariate_model import CovariateModel
from lvmodels.bayes.draws import Draws
from lvmodels.bayes.effects import Effects
from lvmodels.bayes.posterior import Posterior
from lvmodels.bayes.sampling import refuse_design, sample
from lvmodels.errors import ModelError
from lvmodels.moderation.analysis import Moderation
from lvmodels.moderation.bias import Bias, Sensitivity, effect_table, item_table
from lvmodels.moderation.contrasts import Contrasts
from lvmodels.problem import Problem
from lvmodels.scoring.priors import Prior
from lvmodels.specification import Specification

_PEOPLE_AT_ONCE = 2048  # each has item parameters at every draw
_DRAWS_OF_GAPS = 2000


@dataclass(repr=False, eq=False, kw_only=True)
class ModeratedPosterior(Posterior):
    """A `Posterior` whose trait and items move with covariates; see `Moderated.sample`."""

    covariate_model: CovariateModel

    def bias(self) -> Bias:
        """The tables of `Moderated.bias`, with the draws' means, 95% intervals and flags."""
        return self._bias

    @cached_property
    def effects(self) -> pd.DataFrame:
        """As `Moderated.effects`, from the draws."""
        calibration, draws = self.covariate_model.moderation.calibration, self._by_contrast
        unforced = np.zeros(draws.shape[1:], bool)
        return effect_table(
            self._contrasts, draws * calibration.scales, calibration.directions, unforced
        )

    def scores(
        self,
        data: pd.DataFrame | None = None,
        prior: Prior = "pooled",
        within_group: bool = False,
        interval: float = 0.9,
        draws: int = 200,
    ) -> xr.Dataset:
        """As `Posterior.scores`, from the items as they work at each row's covariates."""
        data, places = self.problem.data if data is None else data, self._draws.spaced(draws)
        self.covariate_model.basis.warn_of_new_levels(data)
        fitted = (self._draws.at(d, self.group_sizes) for d in places)
        plain = [replace(c, effects=Effects(), everyone=c.population) for c in fitted]
        _, group = plain[0].encode(data, own_priors=True)
        parts = []
        for start in range(0, max(len(data), 1), _PEOPLE_AT_ONCE):
            rows = slice(start, start + _PEOPLE_AT_ONCE)
            columns = self.covariate_model.columns(data.iloc[rows])
            theirs = [
                replace(c, effects=self._draws.moderated_at(d, columns, group[rows]))
                for c, d in zip(plain, places, strict=True)
            ]
            parts.append(
                scores.posterior_scores(theirs, data.iloc[rows], prior, within_group, interval)
            )
        return xr.concat(parts, "person")

    def save(self, path: str | Path, include_data: bool = False) -> None:
        """There is no format for it."""
        raise ModelError(
            "A moderated model's posterior cannot be saved. Save the moderated model, and keep the "
            "draws with post.idata.to_zarr(path)."
        )

    @cached_property
    def _draws(self) -> Draws:
        return Draws(self.problem, self.theta, self.idata, self.name, self.covariate_model)

    @cached_property
    def _contrasts(self) -> Contrasts:
        model = self.covariate_model
        return Contrasts.of(model.basis, model.fitted, self.problem.sample.weights)

    @cached_property
    def _by_contrast(self) -> Floats:
        """Draws x contrasts x directions."""
        model, weights = self.covariate_model, self.problem.sample.weights
        by_column = self._contrasts.others_being_equal(model.basis, model.fitted, weights)
        return by_column @ self._draws.coefficients

    @cached_property
    def _bias(self) -> Bias:
        model, codebook, sample = self.covariate_model, self.problem.codebook, self.problem.sample
        directions, names = model.moderation.calibration.directions, list(codebook.names)
        sensitivity = Sensitivity.of(codebook, sample, model.people, directions)
        items = item_table(names, self._contrasts, self._by_contrast, sensitivity, directions)
        return replace(model.moderation.bias, items=items, gaps=self._gaps())

    def _gaps(self) -> pd.DataFrame:
        """The search's `ambiguous` stays: unlike NUTS, it jumps between rival explanations."""
        differences = self._contrasts.differences()[np.flatnonzero(~self._contrasts.is_bend)]
        k, gaps = self.problem.layout.n_first_order, []
        for d in self._draws.spaced(_DRAWS_OF_GAPS):
            at_draw = self._draws.at(d, self.group_sizes)
            in_sds = at_draw.priors[0] / np.sqrt(at_draw.population.cov.diagonal())
            gaps.append((differences @ in_sds[:, :k]).T.ravel())
        lower, upper = np.quantile(gaps, [0.025, 0.975], axis=0)
        table = self.covariate_model.moderation.bias.gaps
        return table.assign(adjusted=np.mean(gaps, axis=0), lower=lower, upper=upper)


def sample_moderated(
    model: Specification, problem: Problem, moderation: Moderation,
    force: Sequence[Sequence[str]] = (), **options: Any,
) -> ModeratedPosterior:  # fmt: skip
    """Run `Moderated.sample`."""
    refuse_design(problem.weights, problem.cluster)
    covariate_model = CovariateModel(problem, moderation, force)
    draws = sample(problem, model.structure, covariate_model, **options)
    posterior = ModeratedPosterior.of(model, problem, *draws, covariate_model=covariate_model)
    return posterior.warn_unless_converged()
