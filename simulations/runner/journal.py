"""Finished replications, kept in SQLite so that a killed run loses none and half-writes none."""

import json
import sqlite3
from pathlib import Path
from typing import Any

import pandas as pd

from lvmodels.errors import DataError, ModelError

type Key = tuple[int, int]  # condition and replication, from 0
type Row = dict[str, Any]

FILE = "replications.sqlite"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, fingerprint TEXT);
CREATE TABLE IF NOT EXISTS replications (
    condition INTEGER, replication INTEGER, rows TEXT, PRIMARY KEY (condition, replication)
);
"""


class Journal:
    """The replications of one study with one set of settings; in memory if there is no folder."""

    def __init__(self, folder: str | Path | None, settings: dict[str, str]) -> None:
        if folder is not None:
            Path(folder).mkdir(parents=True, exist_ok=True)
        path = ":memory:" if folder is None else Path(folder) / FILE
        try:
            self._db = sqlite3.connect(path)
            self._db.executescript(_SCHEMA)
            saved = dict(self._db.execute("SELECT * FROM settings"))
        except sqlite3.DatabaseError as error:
            raise DataError(f"{path} cannot hold a study's replications: {error}.") from None
        changed = [name for name in settings if saved.get(name) != settings[name]]
        if changed and self.finished():
            self.close()
            raise ModelError(
                f"{folder} holds a study with other settings (changed: {', '.join(changed)}). "
                "Restore them to resume it, or choose another folder."
            )
        with self._db:
            self._db.executemany("REPLACE INTO settings VALUES (?, ?)", settings.items())

    def finished(self) -> set[Key]:
        """The replications saved so far."""
        return set(self._db.execute("SELECT condition, replication FROM replications"))

    def add(self, key: Key, rows: list[Row]) -> None:
        """Save one replication."""
        text = json.dumps(rows, default=lambda value: None if pd.isna(value) else value.item())
        with self._db:
            self._db.execute("REPLACE INTO replications VALUES (?, ?, ?)", (*key, text))

    def rows(self, key: Key) -> list[Row]:
        """One saved replication."""
        query = "SELECT rows FROM replications WHERE condition = ? AND replication = ?"
        return json.loads(self._db.execute(query, key).fetchone()[0])

    def close(self) -> None:
        """Release the file."""
        self._db.close()
