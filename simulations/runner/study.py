"""A simulation study, and how it is shared among workers."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from joblib import delayed, effective_n_jobs
from tqdm import tqdm

from lvmodels.errors import ModelError
from lvmodels.parallel import is_watched, workers
from simulations.runner.fingerprint import fingerprint
from simulations.runner.journal import Journal
from simulations.runner.replication import (
    Compare,
    Methods,
    Plan,
    names_of,
    replicate,
    replicate_on_worker,
)
from simulations.runner.results import BOOKKEEPING, Results


def cross(**factors: Sequence[Any]) -> list[dict[str, Any]]:
    """Every combination of the factors' levels, as a study's conditions."""
    return [dict(zip(factors, levels, strict=True)) for levels in product(*factors.values())]


@dataclass(frozen=True)
class Study:
    """Data sets drawn under several conditions, each analysed by several methods.

    Parameters
    ----------
    generate
        ``generate(rng, **condition)`` draws one sample, which may be any object.
    methods
        By name, ``method(sample)`` returns outcomes: a dict, or a DataFrame with several rows.
        Methods that share a fit go under a tuple of names, and return one result for each.
    conditions
        A dict of `generate`'s arguments per condition; see `cross`.
    compare
        For outcomes that need several methods at once. Methods may then return anything, and
        ``compare(sample, results)`` turns their results, by name, into outcomes, by name.

    Examples
    --------
    >>> study = Study(
    ...     generate=lambda rng, n: rng.normal(size=n),
    ...     methods={"mean": lambda x: {"squared_error": x.mean() ** 2}},
    ...     conditions=cross(n=[10, 100]),
    ... )
    >>> study.run(replications=500, seed=1).summary()
    """

    generate: Callable[..., Any]
    methods: Methods
    conditions: Sequence[Mapping[str, Any]] = ({},)
    compare: Compare | None = None

    def __post_init__(self) -> None:
        names = [name for key in self.methods for name in names_of(key)]
        if not names or len(set(names)) < len(names):
            raise ModelError(f"A study needs methods with distinct names, not {names}.")
        if not self.conditions or not all(isinstance(c, Mapping) for c in self.conditions):
            raise ModelError("conditions must be a list of dicts, such as cross(n=[100, 500]).")
        if taken := [factor for factor in self.factors if factor in BOOKKEEPING]:
            raise ModelError(f"A condition cannot set {taken[0]!r}: the table has such a column.")

    @property
    def factors(self) -> list[str]:
        """What the conditions vary."""
        return list(dict.fromkeys(name for condition in self.conditions for name in condition))

    def run(
        self,
        replications: int,
        *,
        seed: int = 1,
        out: str | Path | None = None,
        n_jobs: int | None = None,
    ) -> Results:
        """Run the conditions and replications that `out` does not hold yet.

        Parameters
        ----------
        replications
            Samples per condition. A later run may ask for more.
        seed
            With the condition's and the replication's number, it seeds each sample.
        out
            A folder in which each replication is saved as it finishes. It is refused if it holds
            a study with another seed, other functions or a condition that this one lacks.
        n_jobs
            Worker processes, -1 for every core. The default is one, or the whole cluster inside
            `lvmodels.parallel.backend`. The outcomes do not depend on it.
        """
        if replications < 1 or seed < 0 or n_jobs == 0:
            raise ModelError(
                "replications must be at least 1, seed at least 0 and n_jobs not 0; "
                f"they are {replications}, {seed} and {n_jobs}."
            )
        with closing(Journal(out, self._settings(seed), self.conditions)) as journal:
            conditions = [self.conditions[position] for position in journal.order]
            if journal.order != sorted(journal.order):
                warnings.warn(
                    f"The conditions saved in {out} keep their numbers, which seed their samples. "
                    "For a run from scratch to give the same table, list the conditions in the "
                    "table's order, with the new ones last.",
                    stacklevel=2,
                )
            plan = Plan(self.generate, self.methods, conditions, self.compare, self.factors)
            _complete(journal, plan, replications, seed, n_jobs)
            table = _collect(journal, "replications", conditions, replications)
            warned = _collect(journal, "warnings", conditions, replications)
        columns = ["condition", *self.factors, "replication", "method", "category", "message"]
        warned = warned.reindex(columns=list(dict.fromkeys([*columns, "times"])))
        return Results(table, self.factors, warned)

    def _settings(self, seed: int) -> dict[str, str]:
        parts: dict[str, Any] = {
            "generate": self.generate,
            "methods": self.methods,
            "compare": self.compare,
        }
        parts |= {"seed": seed, "lvmodels version": version("lvmodels")}
        return {name: fingerprint(part) for name, part in parts.items()}


def _complete(
    journal: Journal, plan: Plan, replications: int, seed: int, n_jobs: int | None
) -> None:
    # Replications first, so that a run cut short has covered the conditions evenly.
    wanted = [(c, r) for r in range(replications) for c in range(len(plan.conditions))]
    task = delayed(replicate if effective_n_jobs(n_jobs) == 1 else replicate_on_worker)
    saved = journal.finished()
    tasks = [task(plan, seed, *key) for key in wanted if key not in saved]
    finished = workers(n_jobs, return_as="generator_unordered")(tasks)
    n_saved = len(wanted) - len(tasks)
    for done in tqdm(finished, total=len(wanted), initial=n_saved, disable=not is_watched()):
        journal.add(*done)


def _collect(
    journal: Journal,
    table: Literal["replications", "warnings"],
    conditions: Sequence[Mapping[str, Any]],
    replications: int,
) -> pd.DataFrame:
    return pd.DataFrame(
        {"condition": c + 1, **condition, "replication": r + 1, **row}
        for c, condition in enumerate(conditions)
        for r in range(replications)
        for row in journal.rows((c, r), table)
    )
