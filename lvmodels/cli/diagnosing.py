"""`lvmodels fit --item-fit`."""

from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import lvmodels as lv

if TYPE_CHECKING:
    import pandas as pd

ItemFit = Annotated[
    bool,
    Parameter(
        help="Also write the fit of ordinal items, their pairs and people, and a sum score table.",
        negative="",
        show_default=False,
    ),
]
ITEM_FIT_FILES = ["item-fit.csv", "pair-fit.csv", "person-fit.csv", "sum-scores.csv"]


def item_fit_tables(fit: lv.Fit, id: str | None, how: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """The tables by their files' names, with the sum scores under the prior of `how`."""
    from lvmodels.cli.spreadsheets import with_ids

    tables = (
        fit.item_fit().reset_index(),
        fit.local_dependence().reset_index(),
        with_ids(fit.person_fit(), fit.problem.data, id),
        fit.sum_score_table(how["prior"], how["within_group"]).reset_index(),
    )
    return dict(zip(ITEM_FIT_FILES, tables, strict=True))
