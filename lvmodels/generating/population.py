"""The population that the values written in a model's syntax describe."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lvmodels import limits
from lvmodels.data.codebook import Codebook
from lvmodels.data.predictors import Predictors
from lvmodels.errors import ModelError
from lvmodels.families import EXTRAS, FAMILIES
from lvmodels.generating.answers import Sizes
from lvmodels.scoring.calibration import Calibration
from lvmodels.scoring.regression import calibrated
from lvmodels.specification import Specification


def population(model: Specification, n: Sizes) -> Calibration:
    """The population that a model's fixed and `start()` values describe; see `Model.simulate`."""
    if isinstance(n, Mapping) != (model.group is not None):
        raise ModelError(
            "n must be one number for a model without groups, and each group's size, as in "
            "{'a': 500, 'b': 300}, for a model with group=."
        )
    labels = list(n) if isinstance(n, Mapping) else []
    if model.reference is not None and labels[:1] != [model.reference]:
        raise ModelError(f"n must list the reference group {model.reference!r} first.")
    categories = {item: _categories(model, item) for item in model.ordinal_items}
    unasked: list[list[str]] = [[] for _ in labels or [None]]
    standard = Predictors.standard_normal(model.covariates, len(unasked))
    codebook = Codebook(model.items, categories, model.link, model.group, labels, unasked)
    codebook = replace(codebook, families=model.families, predictors=standard)
    layout = model.layout(codebook)
    blank = layout.blank
    defaults = blank._replace(loadings=blank.loadings + 1, paths=blank.paths + 1)
    theta = layout.project([defaults] * layout.n_groups)
    theta[[row.free for row in layout.table if row.op == "~" and row.free >= 0]] = 0.0
    theta[list(layout.given_starts)] = list(layout.given_starts.values())
    groups = layout.all_matrices(theta)
    for matrices in groups:
        disordered = (np.diff(matrices.thresholds) <= 0) & layout.items.has_cut[:, 1:]
        disordered[~layout.items.cumulative] = False
        if disordered.any():
            item = model.items[disordered.any(axis=1).argmax()]
            raise ModelError(f"The thresholds of {item!r} must increase.")
    return calibrated(codebook, layout, theta, np.ones(len(groups)))


def _categories(model: Specification, item: str) -> list[int]:
    """0 and 1 for a binary item, and from 1 upwards for any other."""
    written = [key for key in model.structure.statements if key[:2] == (item, "|")]
    written = [key for key in written if key[2] not in EXTRAS]
    count = 1 + max((int(key[2][1:]) for key in written), default=1)
    most = FAMILIES[model.families[item]].most_categories
    limits.enforce(count, most, f"categories in item {item!r}", ModelError)
    return [0, 1] if count == 2 else list(range(1, count + 1))
