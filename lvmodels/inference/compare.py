"""Tests between nested fits."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.optimize import OptimizeResult, least_squares

from lvmodels.arrays import Floats
from lvmodels.errors import DataError, FitError, ModelError
from lvmodels.estimation.base import ChiSquare
from lvmodels.estimation.penalty import is_on_extras_only
from lvmodels.estimation.solve import LIKELIHOODS
from lvmodels.estimation.spread import Spread
from lvmodels.families import FAMILIES
from lvmodels.graphs import compiled
from lvmodels.inference.estimates import Estimates
from lvmodels.likelihood.shifted import cuts_and_effects, with_effects
from lvmodels.linalg import inverse
from lvmodels.problem import Problem
from lvmodels.spec.layout import Layout
from lvmodels.spec.matrices import Matrices
from lvmodels.spec.paths import PathLayout

_MEASURES = ["npar", "loglik", "aic", "bic", "chisq", "df", "rmsea", "cfi", "srmr"]
_MATCH = 1e-3  # standard errors between implied moments that count as equal


def compare(*fits: Estimates, **named: Estimates) -> pd.DataFrame:
    """Test each fit against the next freer one, as lavaan's `anova` does.

    The test is the likelihood ratio, or the difference in chi-square under WLS. Under WLSMV,
    weights or clusters it is scaled and shifted (Satorra, 2000). Under MLR it is scaled (Satorra
    and Bentler, 2001). With guessing, the ratio includes its prior, which both fits must share.

    Parameters
    ----------
    *fits, **named
        Two or more fits of nested models to the same rows, in any order.

    Returns
    -------
    A row per fit, freest first: its fit measures, and `chisq_diff`, `df_diff` and `pvalue`
    against the row above. Where the sample allows no valid test, `why_untested` says why.
    """
    labelled = {f"fit {i}": fit for i, fit in enumerate(fits, 1)} | named
    if len(labelled) < 2 or not all(isinstance(fit, Estimates) for fit in labelled.values()):
        raise ModelError("compare needs two or more fits, as in compare(one, other).")
    for name, fit in labelled.items():
        if not fit.converged:
            raise FitError(f"{name!r} did not converge, so it cannot be compared.")
        if not is_on_extras_only(fit.problem.layout, fit.problem.penalty):
            raise ModelError(f"{name!r} is a posterior mode, which has no likelihood ratio test.")
    order = sorted(labelled, key=lambda name: -len(labelled[name].theta))
    tests: dict[str, dict[str, object]] = {}
    for above, below in pairwise(order):
        free, restricted = labelled[above], labelled[below]
        _require_same_sample(free.problem, restricted.problem, f"{above!r} and {below!r}")
        _require_same_families(free, restricted, f"{above!r} and {below!r}")
        if len(free.theta) == len(restricted.theta) or not _is_nested(free, restricted):
            raise ModelError(
                f"{below!r} is not a restriction of {above!r}, so no difference test applies. "
                "Compare their `measures`, such as AIC and BIC."
            )
        test = _difference(free, restricted)
        tests[below] = {"chisq_diff": test.statistic, "df_diff": test.df, "pvalue": test.pvalue}
        if test.obstacle:
            tests[below]["why_untested"] = test.obstacle
    table = pd.DataFrame({name: labelled[name].measures[_MEASURES] for name in order}).T
    table = table.dropna(axis=1, how="all").join(pd.DataFrame.from_dict(tests, "index"))
    return table.astype({"npar": int, "df": int, "df_diff": "Int64"})


def _require_same_sample(one: Problem, other: Problem, names: str) -> None:
    def settings(problem: Problem) -> dict[str, object]:
        codebook = problem.codebook
        return {
            "estimators": problem.estimator,
            "items": sorted(codebook.names),
            "ordered items or categories": codebook.categories,
            "groups or reference groups": list(codebook.group_labels),
        }

    shared = sorted(set(one.codebook.predictors.terms) & set(other.codebook.predictors.terms))

    def rows(problem: Problem) -> Floats:
        """The sample, whatever the order of its items and the labels of its clusters."""
        sample = problem.sample
        cluster = np.zeros(len(sample), int) if sample.cluster is None else sample.cluster
        design = [np.bincount(cluster)[cluster], sample.weights.round(9), sample.group]
        if sample.covariates is not None:
            places = list(map(problem.codebook.predictors.terms.index, shared))
            design += list(sample.covariates.T[places])
        return np.column_stack([*design, sample.values[:, np.argsort(problem.codebook.names)]])

    for what, setting in settings(one).items():
        if setting != settings(other)[what]:
            raise ModelError(f"{names} have different {what}, so they are not nested.")
    if not _same_in_any_order(rows(one), rows(other)):
        has_covariates = one.codebook.predictors.terms or other.codebook.predictors.terms
        why = "; a missing covariate leaves its row out" if has_covariates else ""
        raise DataError(f"{names} were fitted to different rows, weights or clusters{why}.")


def _require_same_families(one: Estimates, other: Estimates, names: str) -> None:
    instead = "Compare their AIC and BIC in `measures`, or their `loglik` of held-out rows."
    for item, categories in one.problem.codebook.categories.items():
        a, b = (FAMILIES[fit.problem.codebook.family(item)] for fit in (one, other))
        if a is b or (len(categories) == 2 and a.if_binary == b.if_binary):
            continue
        reason = "they have different links or types of item, so they are not nested"
        if a.extras.keys() != b.extras.keys():
            reason = (
                f"{', '.join(a.extras.keys() ^ b.extras.keys())} has a prior, and can vanish only "
                "at the edge of its range, so the likelihood ratio is no chi-square"
            )
        raise ModelError(f"In {names}, {item!r} is {a.title} and {b.title}: {reason}. {instead}")
    if _priors(one) != _priors(other):
        raise ModelError(
            f"{names} differ in parameters that have a prior, such as guessing, or in that prior, "
            "so the likelihood ratio is no chi-square. Give both the same, as with "
            f"group_equal=['logit_guess']. {instead}"
        )


def _priors(fit: Estimates) -> set[tuple[object, ...]]:
    """Each prior, with the rows of its parameter."""
    penalty, table = fit.solution.penalty, fit.problem.layout.table
    if penalty is None:
        return set()
    return {
        (frozenset((row.key, row.group) for row in table if row.free == i), mean, precision)
        for i, (mean, precision) in enumerate(zip(*penalty, strict=True))
        if precision
    }


def _log_posterior(fit: Estimates) -> float:
    """What the fit maximised."""
    mean, precision = fit.solution.penalty or (0.0, 0.0)
    return fit.measures["loglik"] - 0.5 * np.sum(precision * (fit.theta - mean) ** 2)


def _same_in_any_order(one: np.ndarray, other: np.ndarray) -> bool:
    return np.array_equal(one, other, equal_nan=True) or np.array_equal(
        one[np.lexsort(one.T)], other[np.lexsort(other.T)], equal_nan=True
    )


def _is_nested(free: Estimates, restricted: Estimates) -> bool:
    """Whether the freer model can imply the other's moments exactly (Bentler and Satorra, 2010)."""
    terms = free.problem.codebook.predictors.terms
    if not set(terms).issuperset(restricted.problem.codebook.predictors.terms):
        return False
    target = _moments(restricted.problem, restricted.theta, terms)
    # In standard errors, roughly, so that the items' units do not matter.
    spread = target.units / np.sqrt(len(free.problem.sample)) + 1e-3 * np.abs(target.values)
    nearest = least_squares(
        lambda theta: (_moments(free.problem, theta, terms).values - target.values) / spread,
        free.theta,
        lambda theta: _moments(free.problem, theta, terms).jacobian / spread[:, None],
        x_scale="jac",
        max_nfev=200,
        callback=_stop_at_a_match,
    )
    return bool(np.abs(nearest.fun).max() < _MATCH)


def _stop_at_a_match(intermediate_result: OptimizeResult) -> None:
    if np.abs(intermediate_result.fun).max() < _MATCH:
        raise StopIteration


def _difference(free: Estimates, restricted: Estimates) -> ChiSquare:
    df, sample = len(free.theta) - len(restricted.theta), free.problem.sample
    estimator, point = free.solution.estimator, free.solution.point
    if free.estimator in LIKELIHOODS:
        statistic = 2 * (_log_posterior(free) - _log_posterior(restricted))
    else:
        statistic = 2 * (point.value - restricted.solution.point.value)
    test = ChiSquare("difference", statistic, df, len(sample), sample.n_groups)
    if estimator.obstacle:
        return test.withheld(estimator.obstacle)
    if free.estimator == "wls" or (free.estimator == "ml" and not sample.is_complex):
        return test
    if free.estimator == "mlr":
        wide, narrow = free.solution.test, restricted.solution.test
        scaling = (narrow.df * narrow.scaling - wide.df * wide.scaling) / df
        if scaling > 0 and wide.shift == narrow.shift == 0:
            return replace(test, scaling=scaling)
    restrictions, bread = _restrictions(free, restricted), inverse(point.regular_information())
    robust = restrictions.T @ estimator.sandwich(point, bread) @ restrictions
    effects = inverse(restrictions.T @ bread @ restrictions) @ robust
    scaling, shift = Spread(effects.trace(), (effects * effects.T).sum()).correction(df)
    return replace(test, scaling=scaling, shift=shift)


def _restrictions(free: Estimates, restricted: Estimates) -> Floats:
    """Columns that combine the freer model's parameters into what the other holds still."""
    terms = free.problem.codebook.predictors.terms
    moments = [_moments(fit.problem, fit.theta, terms) for fit in (free, restricted)]
    # Rows and columns lose their units, or the items' own would decide the rank.
    wide, narrow = (each.jacobian / moments[0].units[:, None] for each in moments)
    lengths = np.linalg.norm(wide, axis=0)
    moves = np.linalg.lstsq(wide / lengths, narrow / np.linalg.norm(narrow, axis=0))[0]
    return null_space(moves.T) * lengths[:, None]


class _Moments(NamedTuple):
    """Implied thresholds, means and covariances, each with its items' SDs as its unit."""

    values: Floats
    units: Floats
    jacobian: Floats


def _moments(problem: Problem, theta: Floats, terms: Sequence[str]) -> _Moments:
    """Every group's moments and slopes on the terms, with the items in the order of their names."""
    layout, items = problem.layout, problem.layout.items
    order = np.argsort(items.names)
    located = items.has_cut | (~items.ordinal[:, None] & (np.arange(items.n_cuts) == 0))
    located = np.hstack([located, np.ones((len(located), len(terms)), bool)])
    values, units, jacobians = [], [], []
    for g, unasked in enumerate(problem.codebook.unasked):
        matrices, directions = _with_slopes(layout, theta, g, terms)
        cuts, cov, d_cuts, d_cov = compiled.standardised_moments.linearised(
            matrices, directions, items.ordinal.astype(float)
        )
        cuts, d_cuts = (np.concatenate(cuts_and_effects(c, len(terms)), -1) for c in (cuts, d_cuts))
        asked = order[~np.isin(items.names, unasked)[order]]
        places, cut = np.nonzero(located[asked])
        item, sd = asked[places], np.sqrt(np.abs(cov.diagonal()))
        a, b = (asked[side] for side in np.triu_indices(len(asked)))
        values += [cuts[item, cut], cov[a, b]]
        units += [sd[item], sd[a] * sd[b]]
        moves = np.hstack([d_cuts[:, item, cut], d_cov[:, a, b]])
        if items.n_extras:
            values.append(layout.matrices(theta, g).extras[asked].ravel())
            units.append(np.ones(len(values[-1])))
            moves = np.hstack(
                [moves, layout.directions[g].extras[:, asked].reshape(len(moves), -1)]
            )
        jacobians.append(np.zeros((moves.shape[1], layout.n_free)))
        jacobians[g][:, layout.placements[g].columns] = moves.T
    return _Moments(np.concatenate(values), np.concatenate(units), np.vstack(jacobians))


def _with_slopes(layout: Layout, theta: Floats, g: int, terms: Sequence[str]) -> list[Matrices]:
    """A group's matrices and their directions, with the effect of one SD of each of these terms."""
    m, directions = layout.matrices(theta, g), layout.directions[g]
    if not isinstance(layout, PathLayout):
        return [
            with_effects(x, np.zeros((*x.intercepts.shape, len(terms)))) for x in (m, directions)
        ]
    sd = np.sqrt(m.factor_cov.diagonal()[layout.n_latent :])
    steps = sd[:, None] * (np.array(layout.terms, str)[:, None] == np.array(terms, str))
    return [with_effects(x, effects @ steps) for x, effects in layout.conditional(m, directions)]
