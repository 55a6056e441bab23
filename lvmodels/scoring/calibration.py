"""Item parameters and trait distributions: all that scoring needs to know of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats, Ints
from lvmodels.data.codebook import Codebook
from lvmodels.errors import ModelError, require_choice
from lvmodels.graphs.structure import factor_moments
from lvmodels.likelihood.posterior import marginal_loglik
from lvmodels.scoring.priors import NAMED_PRIORS, Normal, Prior, common_prior, pooled
from lvmodels.scoring.scores import METHODS, WITHOUT_PRIOR, score
from lvmodels.spec.matrices import Matrices


@dataclass(frozen=True)
class Calibration:
    """Each group's matrices and size, and the labels of groups off the reference's scale."""

    codebook: Codebook
    factors: Sequence[str]
    groups: Sequence[Matrices]
    sizes: Floats
    unlinked: Sequence[object] = ()

    @cached_property
    def distributions(self) -> list[Normal]:
        """Each group's own distribution of the factors."""
        return [Normal(*factor_moments(matrices)) for matrices in self.groups]

    @cached_property
    def population(self) -> Normal:
        """The factors' distribution in all groups together."""
        return pooled(self.distributions, self.sizes)

    @cached_property
    def has_invariant_items(self) -> bool:
        """Whether an answer means the same in every group."""
        return all(
            np.array_equal(getattr(matrices, name), getattr(self.groups[0], name))
            for matrices in self.groups[1:]
            for name in ("loadings", "residual_cov", "intercepts", "thresholds", "extras")
        )

    def scores(
        self,
        data: pd.DataFrame,
        method: str = "eap",
        prior: Prior = "pooled",
        within_group: bool = False,
    ) -> pd.DataFrame:
        """Each row's score and standard error on each factor; see `Fit.scores`."""
        shared = self.shared_prior(prior, within_group)
        prior_counts = method not in WITHOUT_PRIOR or self.groups[0].paths.any()
        values, group = self.encode(data, own_priors=shared is None and prior_counts)
        scores, errors = self.score_values(values, group, method, shared)
        return score_frame(self.factors, scores, errors, data.index)

    def loglik(self, data: pd.DataFrame) -> pd.Series:
        """Each row's marginal log-likelihood; see `Fit.loglik`."""
        values, group = self.encode(data, own_priors=True)
        loglik = np.zeros(len(values))
        for g, matrices in enumerate(self.groups):
            rows = (group == g) & ~np.isnan(values).all(axis=1)
            if rows.any():
                loglik[rows] = marginal_loglik(self.codebook.items, matrices, values[rows])
        return pd.Series(loglik, data.index, name="loglik")

    def encode(self, data: pd.DataFrame, own_priors: bool) -> tuple[Floats, Ints]:
        """Answers and groups. With invariant items and one prior, the data need name no group."""
        values = self.codebook.values(data)
        if self.has_invariant_items and not own_priors:
            return values, np.zeros(len(values), np.intp)
        return values, self.codebook.groups(data, values)

    def shared_prior(self, prior: Prior, within_group: bool = False) -> Normal | None:
        """The prior that everyone gets, or None if each group keeps its own."""
        if within_group and not (isinstance(prior, str) and prior in NAMED_PRIORS):
            raise ModelError("Within-group scores use each group's own prior; leave prior out.")
        if self.unlinked and not within_group:
            raise ModelError(
                f"No item has equal loadings and locations in {list(self.unlinked)} and the "
                "reference group, so their scores would share no scale. Hold some items equal, or "
                "pass within_group=True for scores that compare only within a group."
            )
        if within_group:
            return None
        return common_prior(prior, self.population, self.distributions[0])

    def for_group(self, g: int, prior: Prior, within_group: bool) -> tuple[Matrices, Normal]:
        """A group's matrices and scoring prior."""
        return self.groups[g], self.shared_prior(prior, within_group) or self.distributions[g]

    def score_values(
        self, values: Floats, group: Ints, method: str, shared: Normal | None
    ) -> tuple[Floats, Floats]:
        """Scores and standard errors of encoded answers, as people x factors arrays."""
        require_choice("method", method, METHODS)
        scores, errors = (np.empty((len(values), len(self.factors))) for _ in range(2))
        if method in WITHOUT_PRIOR and shared is not None:
            shared = self.population  # for the first-order factors' spread about a second-order one
        sizes = np.bincount(group)
        for g in np.flatnonzero(sizes).tolist():
            rows = slice(None) if sizes[g] == len(group) else group == g
            prior = shared or self.distributions[g]
            scores[rows], errors[rows] = score(
                self.codebook.items, self.groups[g], prior, values[rows], method
            )
        return scores, errors


def score_frame(
    factors: Sequence[str], scores: Floats, errors: Floats, index: pd.Index
) -> pd.DataFrame:
    """The columns `factor` and `factor_se` for each factor."""
    names = [name for factor in factors for name in (factor, f"{factor}_se")]
    table = np.stack([scores, errors], axis=2).reshape(len(index), len(names))
    return pd.DataFrame(table, index, names, copy=False)


def reliability(scores: pd.Series, errors: pd.Series, method: str) -> float:
    """The share of true variance in the scores, from their spread and standard errors."""
    finite = np.isfinite(scores) & np.isfinite(errors)
    spread, error = scores[finite].var(), (errors[finite] ** 2).mean()
    if not spread > 0:
        return np.nan
    # A prior shrinks scores, so their variance is the true part; without one it includes error.
    return float(1 - error / spread if method in WITHOUT_PRIOR else spread / (spread + error))
