"""A simulation study, and how it is shared among workers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import delayed, effective_n_jobs
from tqdm import tqdm

from lvmodels.errors import ModelError
from lvmodels.parallel import is_watched, workers
from simulations.runner.fingerprint import fingerprint
from simulations.runner.journal import Journal, Key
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
        """Run the replications that `out` does not hold yet.

        Parameters
        ----------
        replications
            Samples per condition. A later run may ask for more.
        seed
            With the condition's and the replication's number, it seeds each sample.
        out
            A folder in which each replication is saved as it finishes. It is refused if it holds
            a study with another seed, other conditions or other functions.
        n_jobs
            Worker processes, -1 for every core. The default is one, or the whole cluster inside
            `lvmodels.parallel.backend`. The outcomes do not depend on it.
        """
        if replications < 1 or seed < 0 or n_jobs == 0:
            raise ModelError(
                "replications must be at least 1, seed at least 0 and n_jobs not 0; "
                f"they are {replications}, {seed} and {n_jobs}."
            )
        # Replications first, so that a run cut short has covered the conditions evenly.
        wanted = [(c, r) for r in range(replications) for c in range(len(self.conditions))]
        with closing(Journal(out, self._settings(seed))) as journal:
            self._complete(journal, wanted, seed, n_jobs)
            rows = [
                {"condition": c + 1, **self.conditions[c], "replication": r + 1, **row}
                for c, r in sorted(wanted)
                for row in journal.rows((c, r))
            ]
        return Results(pd.DataFrame(rows), self.factors)

    def _complete(self, journal: Journal, wanted: list[Key], seed: int, n_jobs: int | None) -> None:
        task = delayed(replicate if effective_n_jobs(n_jobs) == 1 else replicate_on_worker)
        saved = journal.finished()
        plan = Plan(self.generate, self.methods, self.conditions, self.compare, self.factors)
        tasks = [task(plan, seed, *key) for key in wanted if key not in saved]
        finished = workers(n_jobs, return_as="generator_unordered")(tasks)
        n_saved = len(wanted) - len(tasks)
        for key, rows in tqdm(
            finished, total=len(wanted), initial=n_saved, disable=not is_watched()
        ):
            journal.add(key, rows)

    def _settings(self, seed: int) -> dict[str, str]:
        parts = vars(self) | {"seed": seed, "lvmodels version": version("lvmodels")}
        return {name: fingerprint(part) for name, part in parts.items()}
