"""A fitted model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lvmodels.errors import ModelError, require_choice
from lvmodels.generating.answers import Seed, Sizes, simulate
from lvmodels.inference.estimates import Estimates
from lvmodels.inference.irt_parameters import irt_parameters
from lvmodels.reporting import summary
from lvmodels.scoring.priors import Prior

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from lvmodels.inference.consistency import Consistency


@dataclass(repr=False, eq=False)
class Fit(Estimates):
    """Estimates, and all that follows from them. Tables are computed when first asked for.

    Attributes
    ----------
    model
        The `Model` that was fitted.
    converged
        Whether the search reached a maximum.
    defects
        Why the estimates are inadmissible, such as a negative variance; empty if they are not.
    """

    model: Any  # a `Model`, which imports this module

    @cached_property
    def irt_parameters(self) -> pd.DataFrame:
        """Ordinal items as P(above category k) = link(discrimination x (trait - location k)).

        A row per item, and per group if items differ; each estimate has its standard error. At a
        partial credit item's location k, categories k and k + 1 are equally likely. A
        three-parameter item also has `guessing`, as a probability.
        """
        return irt_parameters(self)

    def __repr__(self) -> str:
        return f"<Fit of {summary.headline(self)}>"

    def _repr_html_(self) -> str:
        from lvmodels.reporting.fit_report import fit_display

        return fit_display(self)

    def summary(self, method: str = "eap", prior: Prior = "pooled") -> str:
        """What was done, fit, items, groups and parameters as text, for `scores` made this way."""
        return summary.summary(self, method, prior)

    def dif(
        self, anchors: Sequence[str] | None = None, adjust: str = "holm", alpha: float = 0.05
    ) -> pd.DataFrame:
        """Test each item for differential functioning between the groups, net of the trait.

        Parameters
        ----------
        anchors
            Items known to be invariant, which are not tested. By default they are purified: the
            worst item is freed, and the rest tested again, until none is flagged or half are free.
        adjust, alpha
            The correction for testing many items (``"holm"``, ``"bonferroni"``, ``"fdr"`` or
            ``"none"``), and the adjusted p-value below which an item is flagged.

        Returns
        -------
        A row per item: its score test, `flagged` and `anchor`; and for the `group` that differs
        most from the reference, the mean `signed` and `unsigned` difference in expected answers.
        """
        from lvmodels.inference.dif import dif

        return dif(self, anchors, adjust, alpha)

    def item_fit(self, complete_only: bool = False) -> pd.DataFrame:
        """Each ordinal item's S-X2: its answers against those expected at each sum score.

        The sum is of its factor's items. Missing answers are drawn from the model with a fixed
        seed, unless `complete_only` leaves their rows out. Under weights or clusters there is no
        p-value. `pvalue_adjusted` is Holm's.
        """
        from lvmodels.inference.item_fit import item_fit

        return item_fit(self, complete_only)

    def local_dependence(self) -> pd.DataFrame:
        """A row per pair of a factor's ordinal items: how far they depend beyond the factor.

        `x2` is Chen and Thissen's and `q3` Yen's. The p-values belong to `z`, the score test of an
        association between the pair's residuals.
        """
        from lvmodels.inference.local_dependence import local_dependence

        return local_dependence(self)

    def person_fit(self, data: pd.DataFrame | None = None) -> pd.DataFrame:
        """Each row's standardised log-likelihood of its ordinal answers; low values are aberrant.

        `lz_star` corrects `lz` for the trait being estimated, and `pvalue` is its lower tail.
        """
        from lvmodels.inference.person_fit import person_fit

        return person_fit(self, self.problem.data if data is None else data)

    def sum_score_table(self, prior: Prior = "pooled", within_group: bool = False) -> pd.DataFrame:
        """For each sum of a factor's ordinal items: the EAP `score`, its `se`, and its `share`.

        The arguments are those of `scores`. Groups get tables of their own where they differ.
        """
        from lvmodels.scoring.sums import sum_score_table

        self.model.refuse_regressions("sum_score_table")
        return sum_score_table(self.calibration, prior, within_group)

    def modification_indices(self) -> pd.DataFrame:
        """What freeing each fixed, absent or tied parameter would gain, largest first.

        Returns
        -------
        A row per parameter and group: lhs, op, rhs and group; `mi`, the expected drop in the
        unscaled chi-square or deviance; `epc`, the parameter's expected change; and an unadjusted
        `pvalue`, which allows for MLR, WLSMV, weights and clusters as `mi` does not.
        """
        from lvmodels.inference.modifications import modification_indices

        return modification_indices(self)

    def omega(self, kind: str = "hierarchical", latent: bool = False) -> pd.Series:
        """By factor, and any group: the reliability of the sum of its items, keyed its way.

        Parameters
        ----------
        kind
            ``"hierarchical"`` counts the variance due to that factor alone, and ``"total"`` that
            due to all factors. They are the same where each item measures one factor.
        latent
            For ordinal items: sum their latent responses instead of their category numbers.
        """
        from lvmodels.inference.omega import omegas

        require_choice("kind", kind, ("hierarchical", "total"))
        return omegas(self)["omega" + "_total" * (kind == "total") + "_latent" * bool(latent)]

    def sum_reliability(self) -> pd.DataFrame:
        """Every form of `omega`, with counts of items and Cronbach's alpha, which needs rows."""
        from lvmodels.inference.omega import sum_reliability

        return sum_reliability(self)

    def plausible_values(
        self,
        n: int = 10,
        data: pd.DataFrame | None = None,
        *,
        condition_on: str | Sequence[str] = (),
        within_group: bool = False,
        seed: Seed = None,
    ) -> xr.DataArray:
        """`n` draws x people x factors, each under its own draw of the parameters.

        `condition_on` names the columns that `pool_regression` will use as predictors. The values
        are drawn under a regression of the first-order factors on them, the model's covariates and
        the group, with the fit's weights and clusters.
        """
        from lvmodels.inference.imputing import plausible_values

        return plausible_values(
            self, n, data, condition_on, within_group, np.random.default_rng(seed)
        )

    def consistency(
        self,
        data: pd.DataFrame | None = None,
        priors: Sequence[Prior] = ("group", "fixed", "pooled"),
        method: str = "eap",
    ) -> Consistency:
        """The score that each response pattern would get in each group, under each prior."""
        from lvmodels.inference.consistency import consistency

        self.model.refuse_regressions("consistency")
        rows = self.problem.data if data is None else data
        return consistency(self.calibration, rows, priors, method)

    def simulate(self, n: Sizes, seed: Seed = None, with_factors: bool = False) -> pd.DataFrame:
        """New people's answers under the estimates, and their true traits if `with_factors`.

        `n` is a total, shared out as in the fitted groups, or ``{group: size}``. Items that a
        group was never asked stay missing. Covariates are drawn from the fitted rows.
        """
        fitted = self.problem if self.model.covariates else None
        return simulate(self.calibration, n, seed, with_factors, fitted)

    def plot_items(self, items: Sequence[str] | None = None) -> Figure:
        """Each item's category probabilities, or expected answer, along its factor."""
        from lvmodels.reporting.curves import plot_items

        self._require_factors()
        return plot_items(self.calibration, items)

    def plot_information(self) -> Figure:
        """Test and item information along each factor."""
        from lvmodels.reporting.curves import plot_information

        self._require_factors()
        return plot_information(self.calibration)

    def save(self, path: str | Path, include_data: bool = False) -> None:
        """Write the fit to a file that `lvmodels.load` reads; without the rows unless asked."""
        from lvmodels.io.saving.fits import save_fit

        save_fit(self, path, include_data)

    def report(self, path: str | Path) -> None:
        """Write a self-contained HTML report."""
        from lvmodels.reporting.fit_report import write_fit_report

        write_fit_report(self, path)

    def _require_factors(self) -> None:
        if not self.model.structure.has_scale:
            raise ModelError("This is a path model without factors, so it has no items to plot.")
