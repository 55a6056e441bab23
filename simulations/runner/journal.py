"""Finished replications, kept in SQLite so that a killed run loses none and half-writes none."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from lvmodels.errors import DataError, ModelError
from simulations.runner.fingerprint import fingerprint

type Key = tuple[int, int]  # condition and replication, from 0
type Row = dict[str, Any]

FILE = "replications.sqlite"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, fingerprint TEXT);
CREATE TABLE IF NOT EXISTS replications (
    condition INTEGER, replication INTEGER, rows TEXT, PRIMARY KEY (condition, replication)
);
CREATE TABLE IF NOT EXISTS warnings (
    condition INTEGER, replication INTEGER, rows TEXT, PRIMARY KEY (condition, replication)
);
"""


class Journal:
    """The replications of one study with one set of settings; in memory if there is no folder.

    `order` lists the positions of the study's conditions by their numbers. A number seeds its
    condition's samples, so saved conditions keep theirs and new ones get the next.
    """

    def __init__(
        self,
        folder: str | Path | None,
        settings: dict[str, str],
        conditions: Sequence[Mapping[str, Any]],
    ) -> None:
        if folder is not None:
            Path(folder).mkdir(parents=True, exist_ok=True)
        path = ":memory:" if folder is None else Path(folder) / FILE
        try:
            self._db = sqlite3.connect(path)
            self._db.executescript(_SCHEMA)
            saved = dict(self._db.execute("SELECT * FROM settings"))
        except sqlite3.DatabaseError as error:
            raise DataError(f"{path} cannot hold a study's replications: {error}.") from None
        saved = saved if self.finished() else settings | {"each condition": ""}
        changed = [name for name in settings if saved.get(name) != settings[name]]
        each = [fingerprint(sorted(condition.items())) for condition in conditions]
        order = _order(saved, conditions, each)
        if changed or order is None:
            self.close()
            advice = "Restore them to resume it, or choose another folder."
            if order is None:
                changed.append("conditions")
                advice += " To add conditions, keep those it has and list the new ones after them."
            raise ModelError(
                f"{folder} holds a study with other settings (changed: {', '.join(changed)}). "
                + advice
            )
        self.order = order
        settings = settings | {"each condition": " ".join(each[at] for at in order)}
        with self._db:
            self._db.executemany("REPLACE INTO settings VALUES (?, ?)", settings.items())

    def finished(self) -> set[Key]:
        """The replications saved so far."""
        return set(self._db.execute("SELECT condition, replication FROM replications"))

    def add(self, key: Key, rows: list[Row], warned: list[Row]) -> None:
        """Save one replication."""
        text = json.dumps(rows, default=lambda value: None if pd.isna(value) else value.item())
        with self._db:
            self._db.execute("REPLACE INTO replications VALUES (?, ?, ?)", (*key, text))
            self._db.execute("REPLACE INTO warnings VALUES (?, ?, ?)", (*key, json.dumps(warned)))

    def rows(self, key: Key, table: Literal["replications", "warnings"]) -> list[Row]:
        """One saved replication's outcomes or warnings."""
        query = f"SELECT rows FROM {table} WHERE condition = ? AND replication = ?"
        saved = self._db.execute(query, key).fetchone()
        return json.loads(saved[0]) if saved else []

    def close(self) -> None:
        """Release the file."""
        self._db.close()


def _order(
    saved: dict[str, str], conditions: Sequence[Mapping[str, Any]], each: list[str]
) -> list[int] | None:
    """The saved conditions' positions and then the new ones', or None if a saved one is gone."""
    new = list(range(len(each)))
    if "each condition" not in saved:  # version 0.1 kept one fingerprint of the whole list
        starts = (fingerprint(conditions[: last + 1]) for last in reversed(new))
        return new if saved.get("conditions", "") in starts else None
    kept = []
    for digest in saved["each condition"].split():
        position = next((at for at in new if each[at] == digest), None)
        if position is None:
            return None
        new.remove(position)
        kept.append(position)
    return kept + new
