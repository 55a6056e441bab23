"""The ladder of measurement invariance: a model fitted under ever more constraints."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from lvmodels.errors import ModelError
from lvmodels.families import FAMILIES
from lvmodels.fit import Fit
from lvmodels.inference.compare import compare
from lvmodels.model import Model
from lvmodels.spec.invariance import INVARIANT_ITEMS


@dataclass(frozen=True, repr=False, eq=False)
class Ladder:
    """The `table` that compares each rung with the one before, and each rung's fit by name."""

    table: pd.DataFrame
    fits: dict[str, Fit]

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3f}".format)


def invariance(model: Model, data: pd.DataFrame, **options: Any) -> Ladder:
    """Fit and compare the configural, metric, scalar and, for numeric items, strict models.

    The model's `group_partial` applies to every rung, and `options` go to `Model.fit`. Guessing is
    equal on every rung, as its prior leaves no valid test of it.
    """
    if model.group is None or model.group_equal is not None:
        raise ModelError("invariance needs a model with group=, and sets group_equal itself.")
    rungs = {"configural": (), "metric": ("loadings",), "scalar": INVARIANT_ITEMS}
    if len(model.ordinal_items) < len(model.items):
        rungs["strict"] = (*INVARIANT_ITEMS, "residuals")
    extras = dict.fromkeys(name for f in model.families.values() for name in FAMILIES[f].extras)
    fits: dict[str, Fit] = {}
    for name, equal in rungs.items():
        fit = model.replace(group_equal=(*equal, *extras)).fit(data, **options)
        if all(len(fit.theta) < len(other.theta) for other in fits.values()):
            fits[name] = fit
    if len(fits) < 2:
        raise ModelError("No rung restricts the configural model: is there more than one group?")
    table = compare(**fits)
    changes = table.filter(["cfi", "rmsea"]).diff().add_suffix("_diff")
    return Ladder(table.join(changes), fits)
