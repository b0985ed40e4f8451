"""What each record was about, since the frame that deletes it does not say; and the cursor, saved with them."""

import sqlite3
from functools import cached_property

from hinrec_stream.formats.options import UnreadableFile

FORMAT_VERSION = 1
CAPACITY = 2_000_000
_APPLICATION_ID = 0x48494E4A
# Two tables of one shape, so that the flood of likes does not push follows and blocks out.
_TABLES = ("engagements", "relations")
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS {0} (did TEXT, record TEXT, action TEXT, subject TEXT, UNIQUE (did, record, action));
    CREATE INDEX IF NOT EXISTS {0}_by_subject ON {0} (did, subject, action);
"""


def _table(record: str) -> str:
    return _TABLES[record.startswith(("follow/", "block/"))]


class Subjects:
    """A map from the latest records to their subjects, in SQLite. Without a path it lasts for this run only."""

    def __init__(self, path: str | None = None, capacity: int = CAPACITY) -> None:
        self._path, self._capacity = path, capacity

    @cached_property
    def _database(self) -> sqlite3.Connection:
        try:
            database = sqlite3.connect(self._path or "", timeout=0, check_same_thread=False)
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            application, version, tables = database.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if tables and (application != _APPLICATION_ID or version > FORMAT_VERSION):
                raise UnreadableFile(f"{self._path}: not a cursor file, or one that a later release wrote")
            database.executescript(
                f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
                "PRAGMA cache_size = -65536; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS place (only INTEGER PRIMARY KEY, value BLOB);"
                + "".join(map(_SCHEMA.format, _TABLES))
            )
        except sqlite3.Error as error:
            raise UnreadableFile(f"{self._path}: cannot be used as a cursor file: {error}") from None
        return database

    def add(self, did: str, record: str, action: str, subject: str) -> None:
        table = _table(record)
        row = self._database.execute(f"REPLACE INTO {table} VALUES (?, ?, ?, ?)", (did, record, action, subject))
        if (newest := row.lastrowid or 0) > self._capacity:
            self._database.execute(f"DELETE FROM {table} WHERE rowid <= ?", (newest - self._capacity,))

    def remove(self, did: str, record: str) -> list[tuple[str, str]] | None:
        """Forget a record. Return its actions and subjects that no other record upholds, or None if it is unknown."""
        table, execute = _table(record), self._database.execute
        held = execute(f"SELECT action, subject FROM {table} WHERE did = ? AND record = ?", (did, record)).fetchall()
        execute(f"DELETE FROM {table} WHERE did = ? AND record = ?", (did, record))
        upheld = f"SELECT 1 FROM {table} WHERE did = ? AND action = ? AND subject = ?"
        return [pair for pair in held if not execute(upheld, (did, *pair)).fetchone()] if held else None

    def place(self) -> bytes | None:
        """Return what was last given to `save`."""
        row = self._database.execute("SELECT value FROM place").fetchone()
        return row[0] if row else None

    def save(self, place: bytes) -> None:
        """Store the map and a place in the stream in one transaction."""
        self._database.execute("REPLACE INTO place VALUES (1, ?)", (place,))
        self._database.commit()

    def close(self) -> None:
        """Close the file, dropping what came after the last `save`."""
        if "_database" in vars(self):
            self._database.close()
