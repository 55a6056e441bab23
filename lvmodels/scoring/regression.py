"""Scores and likelihoods under a model with regressions.

Scores rest on the items alone. An outcome would make a score predict itself, so outcomes and
mediators are integrated out, and so is any covariate that a person lacks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats, Mask
from lvmodels.data.codebook import Codebook
from lvmodels.data.items import Items
from lvmodels.data.responses import missing_patterns
from lvmodels.errors import ModelError, require_choice
from lvmodels.graphs.structure import factor_moments
from lvmodels.likelihood.posterior import marginal_loglik
from lvmodels.linalg import inverse
from lvmodels.scoring.calibration import Calibration, score_frame
from lvmodels.scoring.priors import Normal, Prior
from lvmodels.scoring.scores import METHODS, WITHOUT_PRIOR, score
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.paths import PathLayout

_ROUNDING = 1e-10  # of an effect or covariance that is 0, in SDs


class Scale(NamedTuple):
    """The items and factors at some terms' means, and how far each term moves them from there."""

    matrices: Matrices
    on_items: Floats  # items x terms, at equal factors
    on_factors: Floats


@dataclass(frozen=True)
class RegressionCalibration(Calibration):
    """The scale of a model whose `whole` codebook has the outcomes too.

    `groups` has the items at each group's mean covariates, and the factors over all its people.
    """

    whole: Codebook = field(kw_only=True)
    layout: PathLayout = field(kw_only=True)
    #: Each group's matrices with the regressions in them.
    structural: Sequence[Matrices] = field(kw_only=True)

    @cached_property
    def biasing_terms(self) -> Mask:
        """Which terms move some item at equal factors."""
        every = np.ones(len(self.layout.terms), bool)
        scales = [scale(self.layout, m, every) for m in self.structural]
        return np.any([each.on_items.any(axis=0) for each in scales], axis=0)

    def scores(
        self,
        data: pd.DataFrame,
        method: str = "eap",
        prior: Prior = "pooled",
        within_group: bool = False,
    ) -> pd.DataFrame:
        if not self.codebook.names:
            raise ModelError("This is a path model without factors, so there is nothing to score.")
        require_choice("method", method, METHODS)
        shared = self.shared_prior(prior, within_group)
        is_personal = shared is None and method not in WITHOUT_PRIOR
        needed = self.biasing_terms | is_personal
        if not needed.any():
            return super().scores(data, method, prior, within_group)
        values, group = self.encode(data, own_priors=True)
        terms = self.whole.predictors.values(data, needed)
        scores, errors = np.empty((2, len(values), len(self.factors)))
        for g in np.unique(group).tolist():
            members = np.flatnonzero(group == g)
            for given, places in zip(*missing_patterns(~np.isnan(terms[members])), strict=True):
                rows = members[places]
                m, on_items, on_factors = scale(self.layout, self.structural[g], given)
                deviations = (terms[rows] - self.whole.predictors.means[g])[:, given]
                moved = deviations @ on_factors.T * is_personal
                if is_personal:
                    assumed = Normal(*factor_moments(m))
                elif shared is None:
                    assumed = self.distributions[g]
                else:
                    assumed = self.population if method in WITHOUT_PRIOR else shared
                shifts = deviations @ on_items.T + moved @ m.loadings.T
                about_prior, errors[rows] = score(
                    self.codebook.items, m, assumed, values[rows], method, shifts
                )
                scores[rows] = about_prior + moved
        return score_frame(self.factors, scores, errors, data.index)

    def loglik(self, data: pd.DataFrame) -> pd.Series:
        people, layout = self.whole.encode(data), self.layout
        terms = np.empty((len(people), 0)) if people.covariates is None else people.covariates
        answering, has_terms = people.observed.any(axis=1), ~np.isnan(terms).any(axis=1)
        loglik = np.where(answering, np.nan, 0.0)
        for g, m in enumerate(self.structural):
            if (rows := answering & has_terms & (people.group == g)).any():
                matrices, effects = layout.conditional(m, layout.directions[g])[0]
                shifts = (terms[rows] - m.factor_means[layout.n_latent :]) @ effects.T
                loglik[rows] = marginal_loglik(layout.items, matrices, people.values[rows], shifts)
        return pd.Series(loglik, data.index, name="loglik")


def calibrated(
    codebook: Codebook,
    layout: Layout,
    theta: Floats,
    sizes: Floats,
    unlinked: Sequence[object] = (),
) -> Calibration:
    """The calibration that these values of the free parameters make."""
    groups = layout.all_matrices(theta)
    if not isinstance(layout, PathLayout):
        return Calibration(codebook, layout.factors, groups, sizes, unlinked)
    names = codebook.names[: layout.n_indicators]
    categories = {name: c for name, c in codebook.categories.items() if name in names}
    return RegressionCalibration(
        replace(codebook, names=names, categories=categories),
        layout.factors[: layout.n_own],
        [measurement(layout, m) for m in groups],
        sizes,
        unlinked,
        whole=codebook,
        layout=layout,
        structural=groups,
    )


def measurement(layout: Layout, m: Matrices) -> Matrices:
    """A group's items at its mean covariates, and its factors over all of its people."""
    if not isinstance(layout, PathLayout):
        return m
    items, everyone = (
        scale(layout, m, np.full(len(layout.terms), given)).matrices for given in (True, False)
    )
    return items._replace(factor_cov=everyone.factor_cov, factor_means=everyone.factor_means)


def scale(layout: PathLayout, m: Matrices, given: Mask) -> Scale:
    """The factor model of the items alone, for people of whom only the `given` terms are known."""
    p, n_own, flat = layout.n_indicators, layout.n_own, m.solved()
    mean, cov = flat.factor_means, flat.factor_cov
    factors, terms = np.arange(n_own), layout.n_latent + np.flatnonzero(given)
    known = np.append(factors, terms)
    rest = np.setdiff1d(np.arange(len(mean)), known)
    on_factors, factor_cov = _regressed(cov, factors, terms)
    slopes, left = _regressed(cov, rest, known)
    through = m.loadings[:p, rest]
    loadings = m.loadings[:p, known] + through @ slopes
    residual_cov = m.residual_cov[:p, :p] + through @ left @ through.T
    sd = np.sqrt(np.abs(m.total_variances(layout.items.link_sd)))
    loadings[np.abs(loadings) * sd[len(m.loadings) + known] < _ROUNDING * sd[:p, None]] = 0.0
    residual_cov[np.abs(residual_cov) < _ROUNDING * np.outer(sd[:p], sd[:p])] = 0.0
    # Without a normal residual, an item cannot take up the spread of what is unknown.
    is_normal = np.array([family.has_normal_residual for family in layout.items.families[:p]], bool)
    residual_cov = np.where(np.outer(is_normal, is_normal), residual_cov, m.residual_cov[:p, :p])
    # Second-order loadings stay paths, so that scores without a prior can tell those factors.
    paths = m.paths[:n_own, :n_own] * layout.is_second_order_loading
    undo, items = np.eye(n_own) - paths, _first_items(layout.items, p)
    beyond_factors = m.loadings[:p, n_own:] @ mean[n_own:]
    matrices = Matrices(
        loadings=loadings[:, :n_own].copy(),
        paths=paths,
        factor_cov=undo @ factor_cov @ undo.T,
        factor_means=undo @ mean[:n_own],
        residual_cov=residual_cov,
        residual_var=residual_cov.diagonal().copy(),
        intercepts=m.intercepts[:p] + beyond_factors - through @ slopes[:, :n_own] @ mean[:n_own],
        thresholds=m.thresholds[:p, : items.n_cuts].copy(),
        extras=m.extras[:p, : items.n_extras].copy(),
    )
    return Scale(matrices, loadings[:, n_own:], on_factors)


def _regressed(cov: Floats, these: np.ndarray, on: np.ndarray) -> tuple[Floats, Floats]:
    """The slopes of these variables on those, and their residual covariance."""
    between = cov[np.ix_(these, on)]
    slopes = between @ inverse(cov[np.ix_(on, on)]) if between.size else between
    return slopes, cov[np.ix_(these, these)] - slopes @ between.T


def _first_items(items: Items, count: int) -> Items:
    count = max(count, 1)  # no items would have no widths
    return Items(items.names[:count], items.n_categories[:count], items.family_names[:count])
