"""Score-based tests of differential item functioning (DIF) between a fit's groups.

Each group keeps its own trait distribution, so a test is net of differences in the trait.
"""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from lvmodels.errors import FitError, FitWarning, ModelError, require_choice
from lvmodels.estimation.penalty import Penalty, is_on_extras_only
from lvmodels.estimation.solve import Solution, solve
from lvmodels.graphs.structure import factor_moments
from lvmodels.inference.adjusting import adjusted
from lvmodels.inference.estimates import Estimates
from lvmodels.inference.item_tests import ItemTest, score_tests, untie
from lvmodels.likelihood.curves import expected_answer
from lvmodels.problem import Problem
from lvmodels.spec.linking import unlinked_groups

_TOLERANCE = 1e-4  # of refits; a score test corrects for what they leave to gain
_ADJUSTMENTS = ("holm", "bonferroni", "fdr", "none")
_POINTS, _POINT_WEIGHTS = np.polynomial.hermite_e.hermegauss(61)


def dif(
    fit: Estimates, anchors: Sequence[str] | None = None, adjust: str = "holm", alpha: float = 0.05
) -> pd.DataFrame:
    """Test each item's loadings and locations across the groups; see `Fit.dif`."""
    _require_testable(fit, adjust, alpha)
    problem, names = fit.problem, fit.model.items
    if anchors is None:
        suspects, solution, tests = _purify(problem, fit.solution, adjust, alpha)
    else:
        suspects, tests = _suspects(problem, anchors), {}
        solution = _refit(problem, suspects, fit.solution)
    for item in suspects:
        others = [other for other in suspects if other != item]
        tied = _refit(problem, others, solution) if others else fit.solution
        for name, test in score_tests(problem, tied, [item]).items():
            tests[name] = replace(test, layout=solution.point.layout, theta=solution.point.theta)
    rows = {
        item: (test.statistic, test.df, np.exp(test.log_p), *_effect(problem, item, test))
        for item, test in tests.items()
    }
    columns = ["statistic", "df", "pvalue", "group", "signed", "unsigned"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    table = table.astype({"df": "Int64", "group": object})
    table.insert(3, "pvalue_adjusted", adjusted(table["pvalue"].to_numpy(float), adjust))
    table = table.reindex(pd.Index(names, name="item"))
    table.insert(4, "flagged", table["pvalue_adjusted"] < alpha)
    shared = untie(problem, problem.layout, names).added
    table.insert(5, "anchor", [item in shared and item not in suspects for item in names])
    return table


def _require_testable(fit: Estimates, adjust: str, alpha: float) -> None:
    fit.model.refuse_regressions("dif", "Regress the item on the group, or fit without them.")
    require_choice("adjust", adjust, _ADJUSTMENTS)
    if not 0 < alpha < 1:
        raise ModelError(f"alpha must be between 0 and 1, not {alpha}.")
    if fit.problem.codebook.n_groups < 2:
        raise ModelError(
            "DIF tests compare groups, so fit the model with group=. For a numeric covariate, use "
            "stability([...], parameters='items')."
        )
    if fit.problem.unlinked or {"means", "lv.variances"} & set(fit.model.equal_across_groups):
        raise ModelError(
            "DIF tests start from invariant items and each group's own trait distribution; leave "
            "group_equal at its default."
        )
    if not is_on_extras_only(fit.problem.layout, fit.problem.penalty):
        raise ModelError("DIF tests need estimates without priors, other than those on guessing.")
    if not fit.converged:
        raise FitError("The fit did not converge, so its items cannot be tested.")
    fit.problem.refuse_if_outnumbered("DIF tests")


def _suspects(problem: Problem, anchors: Sequence[str]) -> list[str]:
    anchors = [anchors] if isinstance(anchors, str) else list(anchors)
    names = problem.codebook.names
    for anchor in anchors:
        require_choice("Each anchor", anchor, names)
    suspects = [item for item in names if item not in anchors]
    if not suspects:
        raise ModelError("Every item is an anchor, so none is left to test.")
    if not _stays_linked(problem, suspects):
        raise ModelError(f"The anchors {anchors} do not link every group on every factor.")
    return suspects


def _purify(
    problem: Problem, solution: Solution, adjust: str, alpha: float
) -> tuple[list[str], Solution, dict[str, ItemTest]]:
    """Free the worst item and test the rest again, as its DIF distorts their tests.

    DIF is told from a trait difference only by being the exception, so half the items stay tied.
    """
    suspects: list[str] = []
    while True:
        rest = [item for item in problem.codebook.names if item not in suspects]
        tests = score_tests(problem, solution, rest)
        worst_first = sorted(tests, key=lambda item: tests[item].log_p)
        pvalues = np.exp([-np.inf] * len(suspects) + [tests[item].log_p for item in worst_first])
        corrected = adjusted(pvalues, adjust)[len(suspects) :]
        flagged = (item for item, p in zip(worst_first, corrected, strict=True) if p < alpha)
        worst = next((item for item in flagged if _stays_linked(problem, [*suspects, item])), None)
        if worst is None or len(suspects) + 2 > len(rest):
            return suspects, solution, tests
        suspects.append(worst)
        solution = _refit(problem, suspects, solution)


def _stays_linked(problem: Problem, freed: Collection[str]) -> bool:
    return not unlinked_groups(untie(problem, problem.layout, freed).layout, problem.codebook)


def _refit(problem: Problem, freed: Sequence[str], near: Solution) -> Solution:
    layout = untie(problem, problem.layout, freed).layout
    start = layout.project(near.groups)
    penalty, added = problem.penalty, (0, layout.n_free - problem.layout.n_free)
    if penalty is not None:
        penalty = Penalty(*(np.pad(part, added) for part in penalty))
    solution = solve(layout, problem.sample, problem.estimator, penalty, start, _TOLERANCE)
    if not solution.converged:
        message = f"The fit with {', '.join(freed)} freed did not converge; its DIF tests may err."
        warnings.warn(message, FitWarning, stacklevel=4)
    return solution


class _Effect(NamedTuple):
    group: object
    signed: float
    unsigned: float


def _effect(problem: Problem, item: str, test: ItemTest) -> _Effect:
    """The group that differs most from the first, with its mean and mean absolute difference.

    The differences are in the item's expected score at equal traits, over that group's people.
    """
    codebook, j = problem.codebook, problem.layout.position[item]
    groups = test.layout.all_matrices(test.theta)
    first, *others = (g for g, unasked in enumerate(codebook.unasked) if item not in unasked)
    nodes = np.array(np.meshgrid(_POINTS, _POINTS)).reshape(2, -1)
    weights = np.outer(_POINT_WEIGHTS, _POINT_WEIGHTS).ravel() / _POINT_WEIGHTS.sum() ** 2
    effects = []
    for g in others:
        mean, cov = factor_moments(groups[g])
        loadings = np.array([groups[g].loadings[j], groups[first].loadings[j]])
        variances, axes = np.linalg.eigh(loadings @ cov @ loadings.T)
        focal, reference = (loadings @ mean)[:, None] + axes * np.sqrt(variances.clip(0)) @ nodes
        gap = expected_answer(codebook.items, groups[g], j, focal)
        gap -= expected_answer(codebook.items, groups[first], j, reference)
        signed, unsigned = float(weights @ gap), float(weights @ abs(gap))
        effects.append(_Effect(codebook.group_labels[g], signed, unsigned))
    return max(effects, key=lambda effect: effect.unsigned)
