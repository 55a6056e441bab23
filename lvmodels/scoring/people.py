"""Which rows can be scored, and how results are labelled with them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lvmodels.arrays import Floats, Ints
from lvmodels.scoring.calibration import Calibration

EVERYONE = "all"


def answering_rows(values: Floats, group: Ints) -> Iterator[tuple[int, Ints]]:
    """Each group's rows that have an answer."""
    answering = ~np.isnan(values).all(axis=1)
    for g in np.unique(group[answering]).tolist():
        yield g, np.flatnonzero(answering & (group == g))


def person_coords(index: pd.Index, factors: Sequence[str]) -> dict[str, Any]:
    """Coordinates on the data's index."""
    return {"person": index.to_flat_index().rename("person"), "factor": list(factors)}


def group_names(calibration: Calibration, data: pd.DataFrame) -> pd.Categorical:
    """Each row's group, with the fitted groups first; one group if the data name none."""
    codebook = calibration.codebook
    if codebook.group not in data:
        return pd.Categorical([EVERYONE] * len(data))
    labels = data[codebook.group].astype(object)
    return pd.Categorical(labels, list(dict.fromkeys([*codebook.group_labels, *labels.dropna()])))
