"""From a fit and its covariates to a moderated model and its tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lvmodels import limits
from lvmodels.arrays import Floats, Ints
from lvmodels.errors import DataError, ModelError, require_choice
from lvmodels.estimation.solve import Solution
from lvmodels.graphs.structure import factor_moments
from lvmodels.moderation import bias
from lvmodels.moderation.basis import Basis
from lvmodels.moderation.calibration import ModeratedCalibration
from lvmodels.moderation.contrasts import Contrasts
from lvmodels.moderation.directions import Directions
from lvmodels.moderation.faint import faint_interactions
from lvmodels.moderation.fitting import Estimates, Search
from lvmodels.moderation.offsets import Offsets
from lvmodels.moderation.population import Evaluation, Population
from lvmodels.moderation.prior import Forced
from lvmodels.problem import Problem
from lvmodels.scoring.calibration import Calibration
from lvmodels.spec.matrices import Matrices

_KEPT_DRAWS = 100


@dataclass(frozen=True)
class Moderation:
    """A moderated model, and what its sample showed. `loglik` is the sample's, weighted."""

    calibration: ModeratedCalibration
    effects: pd.DataFrame
    bias: bias.Bias
    loglik: float
    converged: bool


def check_request(problem: Problem, covariates: Sequence[str], anchors: Sequence[str]) -> None:
    """Refuse what cannot be moderated, before anything is fitted."""
    names = problem.codebook.names
    limits.enforce(len(names), limits.MODERATED_ITEMS, "items to moderate", ModelError)
    if not covariates:
        raise DataError("Name at least one covariate.")
    if both := [name for name in covariates if name in names]:
        raise ModelError(f"{both[0]!r} cannot be both an item and a covariate.")
    for anchor in anchors:
        require_choice("Each anchor", anchor, names)
    problem.refuse_if_outnumbered("Moderated models")
    if problem.unlinked:
        raise ModelError(f"Moderation needs one scale, but nothing links {problem.unlinked}.")


def moderate(
    problem: Problem, solution: Solution, single: Calibration, basis: Basis,
    anchors: Sequence[str] = (), force: Sequence[Sequence[str]] = (), subgroups: bool = False,
) -> Moderation:  # fmt: skip
    """Let the covariates of the basis move the model that `solution` fitted to everyone.

    With `subgroups`, it is then moved further wherever the covariates interact.
    """
    sample, data = problem.sample, problem.data[basis.names].iloc[problem.rows]
    population, names = Population.of(problem.layout), list(problem.codebook.names)
    directions = Directions.of(population, solution, anchors)
    forced = {_forced(effect, basis, directions) for effect in force}
    kinds = dict.fromkeys(left_to_groups(single, basis, data, sample.group, directions), "none")
    kinds |= dict.fromkeys(forced, "forced")
    search = Search(solution, population, basis, data, directions, kinds)
    search.settle()
    if subgroups:
        search = search.with_subgroups()
    estimates, basis = search.finish(), search.basis
    people, draws = estimates.people, estimates.draws
    sensitivity = bias.Sensitivity.of(problem.codebook, sample, people, directions)
    origin, unit = _whole_sample(people, sample.weights)
    kept = draws[:: len(draws) // _KEPT_DRAWS][:_KEPT_DRAWS].copy()
    calibration = ModeratedCalibration(
        single, population, basis, directions, estimates.theta, estimates.coefficients, kept,
        sensitivity.mimicry, origin, unit,
    )  # fmt: skip
    contrasts = Contrasts.of(basis, data, sample.weights)
    by_column = (contrasts.differences() @ search.columns).toarray()
    covariates = contrasts.table["covariate"].to_numpy()
    effects = contrasts.others_being_equal(basis, data, sample.weights).astype(np.float32) @ draws
    is_forced = np.zeros(effects.shape[1:], bool)
    for covariate, *direction in forced:
        is_forced[(covariates == covariate) & ~contrasts.is_bend, directions.place(*direction)] = (
            True
        )
    items = bias.item_table(names, contrasts, effects, sensitivity, directions)
    gaps = _gaps(problem, calibration, estimates, contrasts, by_column)
    table = bias.effect_table(
        contrasts, effects * calibration.scales.astype(effects.dtype), directions, is_forced
    )
    if subgroups and (faint := faint_interactions(search, len(kept))):
        # They move scores and predictions, but are too slight to change a verdict.
        calibration = faint.added_to(calibration)
    loglik = float(sample.weights @ people.loglik)
    tables = bias.Bias(items, gaps, bias.interaction_table(names, basis, draws, sensitivity))
    return Moderation(calibration, table, tables, loglik, estimates.converged)


def _forced(effect: Sequence[str], basis: Basis, directions: Directions) -> Forced:
    if isinstance(effect, str) or len(effect) not in (2, 3):
        raise ModelError(
            f"force takes (item, covariate) or (item, covariate, parameter), not {effect!r}."
        )
    subject, covariate, *named = effect
    require_choice("Each forced covariate", covariate, basis.names)
    subjects = dict.fromkeys(direction.subject for direction in directions.each)
    require_choice("Each forced item or factor, which no anchor can be,", subject, subjects)
    parameters = [d.parameter for d in directions.each if d.subject == subject]
    parameter = named[0] if named else parameters[0]
    require_choice(f"The forced parameter of {subject!r}", parameter, parameters)
    return covariate, subject, parameter


def left_to_groups(
    single: Calibration, basis: Basis, data: pd.DataFrame, group: Ints, directions: Directions
) -> Iterator[Forced]:
    """The effects of a covariate that only groups differ in, where each has its own parameter."""
    if len(single.groups) == 1:
        return
    distinct = [pd.Series(t.numbers(data)).groupby(group).nunique(False).max() for t in basis.terms]
    for subject, parameter, *_ in directions.each:
        values = [_estimate(single, g, subject, parameter) for g in range(len(single.groups))]
        if len(set(values)) == len(values):
            names = (name for name, n in zip(basis.names, distinct, strict=True) if n == 1)
            yield from ((name, subject, parameter) for name in names)


def _estimate(single: Calibration, g: int, subject: str, parameter: str) -> float:
    """A number that differs between groups if the parameter does."""
    m, (mean, cov) = single.groups[g], single.distributions[g]
    if subject in single.factors:
        return (mean if parameter == "mean" else cov.diagonal())[single.factors.index(subject)]
    if subject not in single.codebook.names:
        return 0.0
    j = single.codebook.names.index(subject)
    of_shape = {"slope": m.loadings[j].sum(), "log_residual_sd": m.residual_var[j]}
    cuts = m.thresholds[j, single.codebook.items.has_cut[j]]
    return of_shape.get(parameter, cuts.sum() - m.intercepts[j])


def _whole_sample(people: Evaluation, weights: Floats) -> tuple[Floats, Floats]:
    """The factors' means and SDs over everyone's priors."""
    mean = np.average(people.prior_means, 0, weights)
    squares = people.prior_variances + (people.prior_means - mean) ** 2
    return mean, np.sqrt(np.average(squares, 0, weights))


def _sds(groups: Sequence[Matrices], k: int) -> Floats:
    """Groups x first-order factors."""
    return np.sqrt([factor_moments(m)[1].diagonal()[:k] for m in groups])


def _gaps(
    problem: Problem, calibration: ModeratedCalibration, estimates: Estimates,
    contrasts: Contrasts, by_column: Floats,
) -> pd.DataFrame:  # fmt: skip
    sample, single, k = problem.sample, calibration.single, problem.layout.n_first_order
    people, weights, scales = estimates.people, sample.weights, calibration.scales[:k]
    sds = _sds(calibration.groups, k)[sample.group]
    adjusted = bias.LatentMeans.of(people, weights, sds, calibration.unit)
    # The single model's items, with the trait where the moderated model has it, are a near start.
    offsets = np.zeros((len(sample), calibration.directions.width))
    trait, sds = Offsets.of(offsets, sample.items), _sds(single.groups, k)[sample.group]
    means = np.array([normal.mean for normal in single.distributions])[sample.group]
    wanted = (
        single.population.mean + (people.prior_means - calibration.origin) * calibration.stretch
    )
    trait.mean[:] = (wanted - means)[:, :k] / sds
    spread = np.sqrt(people.prior_variances) * calibration.stretch
    can_spread = calibration.directions.matrix[:, k : 2 * k].any(axis=0)
    trait.log_sd[:] = np.log(spread[:, :k] / sds) * can_spread
    alike = calibration.population.differentiate(
        single.groups, sample.values, sample.group, offsets, people
    )
    naive = bias.LatentMeans.of(alike, weights, sds, calibration.unit * calibration.stretch)
    mimicry = calibration.mimicry * scales
    mimicked = estimates.draws @ mimicry.astype(np.float32) - estimates.coefficients @ mimicry
    factors = list(single.factors[:k])
    return bias.gap_table(factors, contrasts, sample, naive, adjusted, -by_column @ mimicked)
