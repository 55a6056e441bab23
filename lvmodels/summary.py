"""The pieces of `Fit.summary`, as tables."""

from lvmodels.reporting.summary import (
    directions,
    facts,
    group_note,
    group_table,
    item_table,
    parameter_table,
)

__all__ = ["directions", "facts", "group_note", "group_table", "item_table", "parameter_table"]
