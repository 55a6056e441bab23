"""What a sample must be like for a chi-square test to hold its level."""

from itertools import compress

import numpy as np

from lvmodels.arrays import Floats, Ints, Mask
from lvmodels.data.responses import Responses
from lvmodels.linalg import flat_variables

# Where simulated true models begin to be rejected too often.
_ORDINARY_DESIGN_EFFECT, _LARGE_DESIGN_EFFECT = 1.5, 2.0
_AMPLE_PEOPLE, _AMPLE_PEOPLE_PER_DF = 400, 30
_FEWEST_PEOPLE = 100
_ORDINARY_CLUSTERS, _FEWEST_CLUSTERS = 25, 15


def effective_number(weights: Floats) -> float:
    """Kish's: how many equal weights would give as precise a mean."""
    return float(weights.sum() ** 2 / (weights @ weights))


def is_strained(responses: Responses, df: int) -> bool:
    """Whether uneven weights or few clusters are beyond the usual corrections of a test."""
    ample = max(_AMPLE_PEOPLE, _AMPLE_PEOPLE_PER_DF * df / len(responses.group_rows))
    few_people = _effective_people(responses, _ORDINARY_DESIGN_EFFECT) < ample
    return few_people or _effective_clusters(responses) < _ORDINARY_CLUSTERS


def thin_design(responses: Responses) -> str:
    """Why the weights or clusters leave too little for any valid test; empty if they do not."""
    people = _effective_people(responses, _LARGE_DESIGN_EFFECT)
    if people < _FEWEST_PEOPLE:
        where = " in one group" * (len(responses.group_rows) > 1)
        return (
            f"the weights are so uneven that they leave too few effective people{where} "
            f"({int(people)}, where a test needs {_FEWEST_PEOPLE})"
        )
    if (clusters := _effective_clusters(responses)) < _FEWEST_CLUSTERS:
        return (
            f"there are too few effective clusters ({int(clusters)}, allowing for their sizes, "
            f"where a test needs {_FEWEST_CLUSTERS})"
        )
    return ""


def singular_answers(responses: Responses, rows: Ints | slice) -> str:
    """Why these people's sample covariance matrix is singular; empty if it is not."""
    values, asked = responses.values[rows], responses.observed[rows].any(axis=0)
    if len(values) <= asked.sum():
        return (
            f"the sample covariance matrix is singular: {len(values)} people are too few for "
            f"{asked.sum()} items"
        )
    # Those who gave every answer show suspects, which everyone who gave these must confirm.
    dependent = _dependent(values, asked)
    if dependent.any():
        dependent = _dependent(values, dependent)
    if not dependent.any():
        return ""
    names = ", ".join(compress(responses.items.names, dependent))
    return (
        f"the sample covariance matrix is singular: one of {names} is a duplicate or a linear "
        "combination of the others"
    )


def _dependent(values: Floats, among: Mask) -> Mask:
    """The varying items in an exact linear relation, for the people who answered all `among`."""
    rows, dependent = values if among.all() else values[:, among], np.zeros_like(among)
    if np.isnan(rows).any():
        rows = rows[~np.isnan(rows.sum(axis=1))]
    if len(rows) > among.sum():
        rows = rows - rows[0]  # so that a constant is exactly 0
        rows -= np.ones(len(rows)) @ rows / len(rows)
        squares = rows.T @ rows
        dependent[among] = flat_variables(squares + np.diag(squares.diagonal() == 0))
    return dependent


def _effective_people(responses: Responses, design_effect: float) -> float:
    """The fewest in any group whose weights have more than this design effect."""
    if responses.sampling_weights is None:
        return np.inf
    groups = (responses.weights[rows] for rows in responses.group_rows.values())
    sizes = ((len(weights), effective_number(weights)) for weights in groups)
    return min((kish for n, kish in sizes if n > design_effect * kish), default=np.inf)


def _effective_clusters(responses: Responses) -> float:
    if responses.cluster is None:
        return np.inf
    return effective_number(np.bincount(responses.cluster, responses.weights))
