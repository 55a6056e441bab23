"""The first paper's follow-up analyses of a forest's scores: its Tables 7 and 8."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr

from forest.analysis.independence import Features, dhsic
from forest.averaging import ROOT
from lvmodels.arrays import Floats
from lvmodels.data.responses import sum_by

if TYPE_CHECKING:
    from forest.grown import GrownForest

_YEAR = 365.25 * 24 * 3600
_FEWEST_TESTED = 10


def independence_tests(grown: "GrownForest", top: int | None) -> pd.DataFrame:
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


def regressions(grown: "GrownForest") -> pd.DataFrame:
    """See `GrownForest.regressions`."""
    people, space, method = grown.people()[0], grown.space, grown.settings.method
    responses = grown.root.problem.responses
    outcomes = {
        "single": grown.ensemble.calibration(ROOT).score_values(
            people.values, people.group, method, None
        )[0],
        "forest": grown.ensemble.average(people, method, None)[0],
    }
    rows: dict[tuple[str, str, str], dict[str, float]] = {}
    for f, factor in enumerate(grown.settings.model.factors):
        for c, (covariate, numbers) in enumerate(
            zip(space.covariates, people.numbers, strict=True)
        ):
            for name, scores in outcomes.items():
                used = np.isfinite(scores[:, f] + numbers) & (responses.weights > 0)
                levels = np.unique(numbers[used])
                if len(levels) < 2:
                    continue
                terms, design = (
                    ["slope"],
                    numbers[used, None] / (_YEAR if covariate.kind == "date" else 1),
                )
                if covariate.kind == "nominal":
                    terms = [
                        f"{space.label(c, level)} vs {space.label(c, levels[0])}"
                        for level in levels[1:]
                    ]
                    design = 1.0 * (numbers[used, None] == levels[1:])
                cluster = None if responses.cluster is None else responses.cluster[used]
                found = _least_squares(design, scores[used, f], responses.weights[used], cluster)
                for term, estimate, error in zip(terms, *found, strict=True):
                    rows.setdefault((factor, covariate.name, term), {}).update(
                        {
                            name: estimate,
                            f"{name}_se": error,
                            f"{name}_pvalue": 2 * ndtr(-abs(estimate / error)),
                        }
                    )
    index = pd.MultiIndex.from_tuples(rows, names=["factor", "covariate", "term"])
    return pd.DataFrame(list(rows.values()), index)


def _least_squares(
    design: Floats, outcome: Floats, weights: Floats, cluster: np.ndarray | None
) -> tuple[Floats, Floats]:
    """Coefficients beside an intercept, with sandwich standard errors."""
    design = design - np.average(design, 0, weights)
    outcome = outcome - np.average(outcome, 0, weights)
    lever = np.linalg.solve(design.T * weights @ design, design.T * weights)
    coefficients = lever @ outcome
    influence = lever.T * (outcome - design @ coefficients)[:, None]
    influence = influence if cluster is None else sum_by(influence, cluster)
    return coefficients, np.sqrt((influence**2).sum(axis=0))
