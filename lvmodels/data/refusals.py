"""Answers that no model of the chosen item types and groups could fit."""

import numpy as np

from lvmodels.data.codebook import Codebook
from lvmodels.data.responses import Responses
from lvmodels.errors import DataError
from lvmodels.families import FAMILIES


def refuse_too_many_categories(codebook: Codebook, binary: bool) -> None:
    for item, categories in codebook.categories.items():
        family = FAMILIES["twopl" if binary else codebook.family(item)]
        if len(categories) > family.most_categories:
            raise DataError(
                f"Item {item!r} has the answers {categories}, but the {family.title} "
                "model needs binary items. Use lv.grm for graded ones."
            )


def refuse_degenerate_groups(codebook: Codebook, responses: Responses) -> None:
    """A group needs people, and a numeric item that is constant there has no finite likelihood."""
    numeric = np.flatnonzero(~codebook.items.ordinal)
    for g, label in enumerate(codebook.group_labels):
        if not len(rows := np.flatnonzero(responses.usable & (responses.group == g))):
            raise DataError(f"Everyone in the group {label!r} has a weight of 0.")
        values = responses.values[np.ix_(rows, numeric)]
        if len(constant := numeric[np.fmax.reduce(values) == np.fmin.reduce(values)]):
            raise DataError(
                f"Item {codebook.names[constant[0]]!r} does not vary in the group {label!r}. "
                "Make it missing there, or merge or drop the group."
            )
