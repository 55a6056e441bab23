"""The first paper's follow-up analyses of a forest's scores: its Tables 7 and 8."""

from collections import defaultdict
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtr

from forest.explaining.independence import Features, dhsic
from forest.scoring.ensemble import ROOT, Ensemble
from forest.scoring.moderated import score_table
from forest.trees.rules import CovariateSpace
from lvmodels.arrays import Floats, Ints

_YEAR = 365.25 * 24 * 3600
_FEWEST_TESTED = 10


def independence_tests(ensemble: Ensemble, leaves: list[int]) -> pd.DataFrame:
    """See `GrownForest.independence_tests`."""
    people, settings, rows = ensemble.people(), ensemble.settings, {}
    members = dict(ensemble.trees.members(leaves, people.numbers, np.flatnonzero(people.answered)))
    for leaf in leaves:
        inside = members[leaf]
        calibration = ensemble.calibration(leaf)
        scores = calibration.score_values(
            people.values[inside], people.group[inside], settings.method, None
        )[0]
        for factor, score in zip(settings.model.factors, scores.T, strict=True):
            finite = np.isfinite(score)
            by_score = Features.of(score[finite], is_nominal=False)
            columns = zip(ensemble.space.covariates, people.numbers[:, inside[finite]], strict=True)
            rows[leaf, factor] = [
                _independence_pvalue(by_score, numbers, covariate.kind == "nominal")
                for covariate, numbers in columns
            ]
    index = pd.MultiIndex.from_tuples(rows, names=["leaf", "factor"])
    return pd.DataFrame(list(rows.values()), index, ensemble.space.names, dtype=float)


def _independence_pvalue(scores: Features, covariate: Floats, is_nominal: bool) -> float:
    given = ~np.isnan(covariate)
    if given.sum() < _FEWEST_TESTED:
        return np.nan
    return dhsic(scores.among(given), Features.of(covariate[given], is_nominal))[1]


def regressions(ensemble: Ensemble) -> pd.DataFrame:
    """See `GrownForest.regressions`."""
    people, space, method = ensemble.people(), ensemble.space, ensemble.settings.method
    weights, clusters = ensemble.measurement.design()
    single = ensemble.calibration(ROOT)
    outcomes = {
        "single": single.score_values(people.values, people.group, method, None)[0],
        "forest": score_table(ensemble, None, None, "group")[list(single.factors)].to_numpy(),
    }
    rows: dict[tuple[str, str, str], dict[str, float]] = defaultdict(dict)
    for (f, factor), (c, covariate), (name, scores) in product(
        enumerate(ensemble.settings.model.factors), enumerate(space.names), outcomes.items()
    ):
        used = np.isfinite(scores[:, f] + people.numbers[c]) & (weights > 0)
        terms, design = _design(space, c, people.numbers[c, used])
        if not terms:
            continue
        cluster = None if clusters is None else clusters[used]
        slopes = _least_squares(design, scores[used, f], weights[used], cluster)
        for term, estimate, error in zip(terms, *slopes, strict=True):
            pvalue = 2 * ndtr(-abs(estimate / error))
            columns = {name: estimate, f"{name}_se": error, f"{name}_pvalue": pvalue}
            rows[factor, covariate, term] |= columns
    index = pd.MultiIndex.from_tuples(rows, names=["factor", "covariate", "term"])
    return pd.DataFrame(list(rows.values()), index)


def _design(space: CovariateSpace, c: int, numbers: Floats) -> tuple[list[str], Floats]:
    """The names and columns of covariate c's terms; no names if it is constant."""
    kind, levels = space.covariates[c].kind, np.unique(numbers)
    if kind == "nominal":
        terms = [f"{space.label(c, level)} vs {space.label(c, levels[0])}" for level in levels[1:]]
        return terms, 1.0 * (numbers[:, None] == levels[1:])
    return ["slope"] if len(levels) > 1 else [], numbers[:, None] / (_YEAR if kind == "date" else 1)


def _least_squares(
    design: Floats, outcome: Floats, weights: Floats, cluster: Ints | None
) -> tuple[Floats, Floats]:
    """Coefficients beside an intercept, with sandwich standard errors."""
    design = design - np.average(design, 0, weights)
    outcome = outcome - np.average(outcome, 0, weights)
    lever = np.linalg.solve(design.T * weights @ design, design.T * weights)
    coefficients = lever @ outcome
    influence = lever.T * (outcome - design @ coefficients)[:, None]
    if cluster is not None:
        influence = pd.DataFrame(influence).groupby(cluster).sum().to_numpy()
    return coefficients, np.sqrt((influence**2).sum(axis=0))
