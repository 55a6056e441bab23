"""The first paper's follow-up analyses of a forest's scores: its Tables 7 and 8."""

from collections import defaultdict
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr

from forest.analysis.independence import Features, dhsic
from forest.averaging import ROOT
from forest.rules import CovariateSpace
from lvmodels.arrays import Floats, Ints
from lvmodels.data.responses import sum_by

if TYPE_CHECKING:
    from forest.grown import GrownForest

_YEAR = 365.25 * 24 * 3600
_FEWEST_TESTED = 10


def independence_tests(grown: GrownForest, top: int | None) -> pd.DataFrame:
    """See `GrownForest.independence_tests`."""
    people, settings, rows = grown.people()[0], grown.settings, {}
    leaves = grown.subgroups.index[:top].tolist()
    members = dict(grown.trees.members(leaves, people.numbers, np.flatnonzero(people.answered)))
    for leaf in leaves:
        own = members[leaf]
        calibration = grown.ensemble.calibration(leaf)
        scores = calibration.score_values(
            people.values[own], people.group[own], settings.method, None
        )[0]
        for factor, score in zip(settings.model.factors, scores.T, strict=True):
            finite = np.isfinite(score)
            by_score = Features.of(score[finite], is_nominal=False)
            columns = zip(grown.space.covariates, people.numbers[:, own[finite]], strict=True)
            rows[leaf, factor] = [
                _independence_pvalue(by_score, numbers, covariate.kind == "nominal")
                for covariate, numbers in columns
            ]
    index = pd.MultiIndex.from_tuples(rows, names=["leaf", "factor"])
    return pd.DataFrame(list(rows.values()), index, grown.space.names, dtype=float)


def _independence_pvalue(scores: Features, covariate: Floats, is_nominal: bool) -> float:
    given = ~np.isnan(covariate)
    if given.sum() < _FEWEST_TESTED:
        return np.nan
    return dhsic(scores.among(given), Features.of(covariate[given], is_nominal))[1]


def regressions(grown: GrownForest) -> pd.DataFrame:
    """See `GrownForest.regressions`."""
    people, space, method = grown.people()[0], grown.space, grown.settings.method
    responses = grown.root.problem.responses
    single = grown.ensemble.calibration(ROOT)
    outcomes = {
        "single": single.score_values(people.values, people.group, method, None)[0],
        "forest": grown.ensemble.average(people, method, None)[0],
    }
    rows: dict[tuple[str, str, str], dict[str, float]] = defaultdict(dict)
    for (f, factor), (c, covariate), (name, scores) in product(
        enumerate(grown.settings.model.factors), enumerate(space.names), outcomes.items()
    ):
        used = np.isfinite(scores[:, f] + people.numbers[c]) & (responses.weights > 0)
        terms, design = _design(space, c, people.numbers[c, used])
        if not terms:
            continue
        cluster = None if responses.cluster is None else responses.cluster[used]
        found = _least_squares(design, scores[used, f], responses.weights[used], cluster)
        for term, estimate, error in zip(terms, *found, strict=True):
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
    influence = influence if cluster is None else sum_by(influence, cluster)
    return coefficients, np.sqrt((influence**2).sum(axis=0))
