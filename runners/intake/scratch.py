"""A scratch database that brings an episode's rows together, in memory that does not grow."""

import pickle
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any

from evalledger.ledger.errors import Stopped
from evalledger.runners.files.groups import in_groups
from evalledger.runners.intake.source import SourceEpisode

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE rows (run INTEGER, rank TEXT, item TEXT, repeat INTEGER, line INTEGER, data BLOB);
CREATE INDEX ordered ON rows (run, rank, item, repeat, line);
CREATE TABLE episodes (run INTEGER, rank TEXT, item TEXT, repeat INTEGER, data BLOB);
CREATE UNIQUE INDEX once ON episodes (run, rank, item, repeat);
CREATE TABLE made (pass INTEGER, data BLOB);
CREATE INDEX passes ON made (pass);
CREATE TABLE notes (
    scope TEXT, item TEXT, value TEXT, line INTEGER, PRIMARY KEY (scope, item)
) WITHOUT ROWID;
"""
_DIGITS = re.compile("[0-9]+")

Rows = Iterator[tuple[int, Any]]
Episodes = Callable[[], Iterator[SourceEpisode]]


class Staging:
    """Holds an import's rows and episodes on disk, and gives them back in order.

    Only this process can reach the file, so what it unpickles is what it wrote.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute
        self._numbers = 0

    def new_number(self) -> int:
        """Give out a number that keeps one run's or one table's rows apart."""
        self._numbers += 1
        return self._numbers

    def add(self, run: int, item: str, repeat: int, line: int, data: Any) -> None:
        """Keep a table's row."""
        row = (run, _rank(item), item, repeat, line, pickle.dumps(data))
        self._execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", row)

    def episodes(self, run: int) -> Iterator[tuple[str, int, Rows]]:
        """Each item and repeat, with the line and data of its rows."""
        query = "SELECT item, repeat, line, data FROM rows WHERE run = ? ORDER BY rank, 1, 2, 3"
        for (item, repeat), rows in groupby(self._execute(query, (run,)), itemgetter(0, 1)):
            yield item, repeat, ((line, pickle.loads(data)) for _, _, line, data in rows)

    def keep(self, run: int, episode: SourceEpisode) -> bool:
        """Keep a log's whole episode. False if the run already has this item and repeat."""
        rank = _rank(episode.item)
        if episode.known_by_text:
            # In the source's order. Sorted by their text or its hash, they would tell of it.
            rank = f"{self.new_number():012}"
            rank, _ = self.remember(f"order {run}", episode.item, rank, 0) or (rank, 0)
        row = (run, rank, episode.item, episode.repeat, pickle.dumps(episode))
        return self._execute("INSERT OR IGNORE INTO episodes VALUES (?,?,?,?,?)", row).rowcount > 0

    def kept(self, run: int) -> Iterator[SourceEpisode]:
        """Yield the episodes that `keep` was given for a run, in order."""
        query = "SELECT data FROM episodes WHERE run = ? ORDER BY rank, item, repeat"
        return (pickle.loads(data) for (data,) in self._execute(query, (run,)))

    def made_once(self, make: Episodes) -> Episodes:
        """Wrap a source of episodes, so that passes after the first whole one only read them."""
        whole: list[int] = []

        def episodes() -> Iterator[SourceEpisode]:
            if whole:
                query = "SELECT data FROM made WHERE pass = ? ORDER BY rowid"
                for (data,) in self._execute(query, (whole[0],)):
                    yield from pickle.loads(data)
                return
            number = self.new_number()
            for group in in_groups(make(), SourceEpisode.characters):
                self._execute("INSERT INTO made VALUES (?, ?)", (number, pickle.dumps(group)))
                yield from group
            whole.append(number)

        return episodes

    def recall(self, scope: str, item: str) -> tuple[str, int] | None:
        """Find the value that was remembered for an item, and the line that gave it."""
        query = "SELECT value, line FROM notes WHERE scope = ? AND item = ?"
        found: tuple[str, int] | None = self._execute(query, (scope, item)).fetchone()
        return found

    def remember(self, scope: str, item: str, value: str, line: int) -> tuple[str, int] | None:
        """Keep an item's first value, such as its domain. For a later one, return the first."""
        row = scope, item, value, line
        kept = self._execute("INSERT OR IGNORE INTO notes VALUES (?, ?, ?, ?)", row).rowcount
        return None if kept else self.recall(scope, item)


def _rank(item: str) -> str:
    """Item 2 comes before item 10. Finishing an interrupted import relies on this order."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), item)


@contextmanager
def open_staging() -> Iterator[Staging]:
    """Open a scratch database, which is deleted when it is closed."""
    try:
        # With no name, SQLite makes a private file that is gone however the process ends.
        with closing(sqlite3.connect("")) as connection:
            connection.executescript(_SCHEMA)
            yield Staging(connection)
    except sqlite3.OperationalError as error:
        raise Stopped(
            f"The scratch copy of the source failed: {error}. Set TMPDIR to a folder with room "
            "for it, and import again."
        ) from error
