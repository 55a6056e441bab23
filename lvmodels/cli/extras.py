"""The further tables that `lvmodels fit` writes if asked."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import lvmodels as lv
from lvmodels.cli.options import SEVERAL
from lvmodels.cli.words import listed
from lvmodels.errors import ModelError

if TYPE_CHECKING:
    import pandas as pd

PLAUSIBLE_VALUES = "plausible-values.csv"


@Parameter(name="*", group="Further tables", negative="", show_default=False)
@dataclass(frozen=True, kw_only=True)
class ExtraOptions:
    """What else to write.

    Parameters
    ----------
    modification_indices
        Write modification-indices.csv: what freeing each parameter would gain.
    omega
        Write omega.csv: omega and alpha of each factor's sum of items.
    plausible_values
        Write this many draws of each person's factors to plausible-values.csv.
    condition_on
        The columns that those draws will be regressed on, such as age,gender.
    seed
        Makes the draws repeatable.
    """

    modification_indices: bool = False
    omega: bool = False
    plausible_values: int | None = None
    condition_on: Annotated[list[str] | None, SEVERAL] = None
    seed: int | None = None

    @property
    def files(self) -> list[str]:
        """The names of those that were asked for."""
        if self.plausible_values is None and (self.condition_on or self.seed is not None):
            raise ModelError("--condition-on and --seed need --plausible-values.")
        asked = {
            "modification-indices.csv": self.modification_indices,
            "omega.csv": self.omega,
            PLAUSIBLE_VALUES: self.plausible_values is not None,
        }
        return [name for name, is_asked in asked.items() if is_asked]

    def table(self, name: str, fit: lv.Fit, within_group: bool) -> pd.DataFrame:
        """What one of the `files` holds."""
        if name != PLAUSIBLE_VALUES:
            is_omega = name == "omega.csv"
            return fit.sum_reliability().reset_index() if is_omega else fit.modification_indices()
        values = fit.plausible_values(
            self.plausible_values or 0,
            condition_on=listed(self.condition_on or ()),
            within_group=within_group,
            seed=self.seed,
        )
        columns = {
            f"{factor}_{draw + 1}": values.sel(factor=factor, draw=draw).to_numpy()
            for factor in values["factor"].to_numpy()
            for draw in range(len(values))
        }
        return fit.problem.data[[]].assign(**columns)


NO_EXTRAS = ExtraOptions()
