"""A study's outcomes, with their Monte Carlo errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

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
    """

    table: pd.DataFrame
    factors: Sequence[str]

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
        keys = [table["condition"], table["method"], table["replication"]]
        cells = values.groupby(keys, sort=False).mean().groupby(level=[0, 1], sort=False)
        moments = {"mean": cells.mean(), "mcse": cells.sem(), "replications": cells.count()}
        long = pd.concat(moments, axis=1, names=[None, "outcome"]).stack().reset_index()
        return self._with_factors(long.merge(counts, on=["condition", "method"]))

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
