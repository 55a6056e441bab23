"""A study's outcomes, with their Monte Carlo errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from lvmodels.errors import ModelError
from simulations.runner.performance import Truth, averaged, measures, require_columns, true_values

BOOKKEEPING = ("condition", "replication", "method", "status", "message", "seconds")
STATUSES = ("ok", "inadmissible", "unconverged", "failed")


@dataclass(frozen=True, repr=False, eq=False)
class Results:
    """What `Study.run` returns.

    Attributes
    ----------
    table
        A row per condition, replication and method, or several if the method returned several.
        `status` is "ok", "inadmissible", "unconverged" or "failed", `message` says why, and
        `seconds` is the method's CPU time. The outcomes follow; a failed fit has none.
    factors
        The columns that describe the conditions.
    warnings
        A row per condition, replication, method and distinct warning, with its `category`, its
        `message` and how many `times` it came. Those of `generate` and `compare` have no method.
    """

    table: pd.DataFrame
    factors: Sequence[str]
    warnings: pd.DataFrame = field(default_factory=pd.DataFrame)

    def counts(self) -> pd.DataFrame:
        """By condition and method: the replications of each status, and their CPU seconds."""
        return self._with_factors(self._tally())

    def summary(self, only_ok: bool = False) -> pd.DataFrame:
        """By condition, method and outcome: mean, Monte Carlo standard error `mcse`, and counts.

        `replications` counts those in the mean. Several rows of one replication are averaged
        first, since they are not independent.

        Parameters
        ----------
        only_ok
            Leave inadmissible and unconverged fits out of the means. They are still counted.
        """
        table = self.table
        outcomes = table.drop(columns=[*BOOKKEEPING, *self.factors])
        values = outcomes.apply(_as_numbers).select_dtypes("number")
        if only_ok:
            values = values.where(table["status"] == "ok", axis=0)
        counts = self._tally().drop(columns="seconds")
        if values.columns.empty:
            return self._with_factors(counts)
        cell = [table["condition"], table["method"]]
        long = averaged(values, cell, table["replication"], "outcome")
        return self._with_factors(long.merge(counts, on=["condition", "method"]))

    def performance(
        self,
        truth: Truth = None,
        *,
        by: str | Sequence[str] = (),
        estimate: str | None = None,
        se: str | None = None,
        lower: str | None = None,
        upper: str | None = None,
        pvalue: str | None = None,
        level: float = 0.95,
        alpha: float = 0.05,
        only_ok: bool = False,
    ) -> pd.DataFrame:
        """By condition, method and `measure`: `value`, its Monte Carlo error `mcse`, and counts.

        The measures are bias, rmse, empirical_se, model_se, coverage and rejection, as far as
        the outcomes allow them. `replications` counts those that entered each.

        Parameters
        ----------
        truth
            A number, the name of an outcome or a factor, or a dict by the values of `by`.
            By default the outcome "truth".
        by
            The outcomes that tell a replication's rows apart, such as "parameter". Rows that
            they do not tell apart are pooled.
        estimate, se, lower, upper, pvalue
            The outcomes that hold these, if they have other names. "est" is found too.
        level
            Of the normal interval that stands in where a row has `se` but no limits.
        alpha
            A p-value below it is a rejection.
        only_ok
            Leave inadmissible and unconverged fits out. They are still counted.
        """
        if not (0 < level < 1 and 0 < alpha < 1):
            raise ModelError(f"level and alpha must lie between 0 and 1, not {level} and {alpha}.")
        table, by = self.table, [by] if isinstance(by, str) else list(by)
        if estimate is None and "estimate" not in table and "est" in table:
            estimate = "est"
        named = {"estimate": estimate, "se": se, "lower": lower, "upper": upper, "pvalue": pvalue}
        require_columns(table, [*by, *filter(None, named.values())])
        columns = {role: table.get(name or role, np.nan) for role, name in named.items()}
        columns["truth"] = true_values(table, truth, by)
        try:
            rows = pd.DataFrame(columns, table.index).astype(float)
        except ValueError as error:
            raise ModelError(f"performance needs numbers: {error}.") from None
        if rows.drop(columns="truth").isna().all(axis=None):
            raise ModelError(f"No method returned any of {', '.join(named)}. Name the outcomes.")
        if only_ok:
            rows = rows.where(table["status"] == "ok", axis=0)
        # A failed fit has no outcomes to be told apart by, and a method may lack some of them.
        apart = [table[name].astype(object).fillna("") for name in by if name not in self.factors]
        cell = [table["condition"], table["method"], *apart]
        long = measures(rows, cell, table["replication"], level, alpha)
        counts = self._tally().drop(columns="seconds")
        merged = counts.merge(long, how="left", on=["condition", "method"])
        merged["replications"] = merged["replications"].fillna(0).astype(int)
        return self._with_factors(merged[[*long, *STATUSES]])

    def bootstrap(
        self, statistic: Callable[[pd.DataFrame], pd.Series], draws: int = 200, seed: int = 1
    ) -> pd.DataFrame:
        """Any statistics of the table, as `value`, with their Monte Carlo errors, as `mcse`.

        Whole replications are resampled within each condition, so methods stay paired. They are
        renumbered, so that one drawn twice counts as two.
        """
        table, rng = self.table, np.random.default_rng(seed)
        value, n = statistic(table), table["replication"].nunique()
        if n < 2:
            return pd.DataFrame({"value": value, "mcse": np.nan})
        rows_of = list(table.groupby(["condition", "replication"]).indices.values())
        condition, replication = np.divmod(np.arange(len(rows_of)), n)
        redrawn = []
        for _ in range(draws):
            chosen = [rows_of[i] for i in condition * n + rng.integers(n, size=len(rows_of))]
            resample = table.take(np.concatenate(chosen)).reset_index(drop=True)
            resample["replication"] = np.repeat(replication + 1, [len(rows) for rows in chosen])
            redrawn.append(statistic(resample))
        # Resampling n values understates the variance of their mean by (n - 1) / n.
        mcse = pd.DataFrame(redrawn).std() * np.sqrt(n / (n - 1))
        return pd.DataFrame({"value": value, "mcse": mcse.reindex(value.index)})

    def __repr__(self) -> str:
        return self.summary().to_string(max_rows=60, index=False)

    def _tally(self) -> pd.DataFrame:
        runs = self.table.drop_duplicates(["condition", "replication", "method"])
        tally = pd.DataFrame({status: runs["status"] == status for status in STATUSES})
        tally["seconds"] = runs["seconds"]
        return tally.groupby([runs["condition"], runs["method"]], sort=False).sum().reset_index()

    def _with_factors(self, cells: pd.DataFrame) -> pd.DataFrame:
        conditions = self.table.drop_duplicates("condition")[["condition", *self.factors]]
        return conditions.merge(cells, on="condition", suffixes=("_of_condition", ""))


def _as_numbers(column: pd.Series) -> pd.Series:
    """True and False are 1 and 0, also where a failed fit has left a gap among them."""
    return column.astype(float) if pd.api.types.infer_dtype(column) == "boolean" else column
