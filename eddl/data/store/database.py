"""The store's tables, and transactions on them."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from eddl.data.files import damaged
from eddl.errors import BadInput, EddlError, require

MAGIC = b"SQLite format 3\0"
APPLICATION_ID = int.from_bytes(b"EDDL")
FORMAT_VERSION = 1
WAIT_SECONDS = 120  # for another writer

# Closing any descriptor of a file drops all of a process's POSIX locks on it, SQLite's included.
_ONE_AT_A_TIME = threading.RLock()

_TABLES = (
    "CREATE TABLE about (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE features (place INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "CREATE TABLE classes (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    """CREATE TABLE batches (
        id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, sha256 TEXT NOT NULL,
        origin TEXT NOT NULL, added_at TEXT NOT NULL, notes TEXT NOT NULL,
        entries INTEGER NOT NULL, width INTEGER NOT NULL, type TEXT NOT NULL)""",
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY, batch INTEGER NOT NULL REFERENCES batches,
        class INTEGER NOT NULL REFERENCES classes, features BLOB NOT NULL)""",
)


def is_store(path: Path) -> bool:
    """Ask this before opening a file that may be one."""
    with _ONE_AT_A_TIME, suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(MAGIC)) == MAGIC
    return False


@contextmanager
def transaction(path: Path, writing: bool) -> Iterator[sqlite3.Connection]:
    """All or nothing, and on the disk once it ends. A store that is not there yet is empty."""
    try:
        target = f"{path.absolute().as_uri()}?mode={'rwc' if writing else 'rw'}"
        is_absent = not writing and not (path.exists() and path.stat().st_size)
        with (
            _ONE_AT_A_TIME,
            closing(_connect("file::memory:" if is_absent else target)) as database,
        ):
            database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            if database.execute("SELECT count(*) FROM sqlite_master").fetchone() != (0,):
                _require_store(database, path)
                yield database
            elif writing:
                yield _created(database)
            else:
                with closing(_connect("file::memory:")) as empty:
                    yield _created(empty)
            database.execute("COMMIT")
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith("SQLITE_NOTADB"):
            raise BadInput(f"{path} is not an entry store. Name another file.") from error
        if code.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")):
            raise BadInput(f"Cannot open {path}. Check its folder and its permissions.") from error
        if code.startswith(("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR")):
            raise EddlError(
                f"Cannot use {path}: {error}. It is unchanged, so try again."
            ) from error
        raise damaged(path, str(error)) from error


def _connect(uri: str) -> sqlite3.Connection:
    database = sqlite3.connect(uri, WAIT_SECONDS, isolation_level=None, uri=True)
    # With a rollback journal the store is one file. EXTRA also syncs the journal's removal.
    database.execute("PRAGMA synchronous = EXTRA")
    database.execute("PRAGMA trusted_schema = OFF")
    return database


def _created(database: sqlite3.Connection) -> sqlite3.Connection:
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    for table in _TABLES:
        database.execute(table)
    return database


def _require_store(database: sqlite3.Connection, path: Path) -> None:
    owner, version = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version")
    )
    require(owner == APPLICATION_ID, f"{path} is not an entry store. Export its table as CSV.")
    require(
        version <= FORMAT_VERSION,
        f"{path} has format version {version}, from a newer EDDL. Upgrade EDDL to open it.",
    )
    # A view in a table's place, or a trigger, would be someone else's program.
    found = database.execute("SELECT type, sql FROM sqlite_master").fetchall()
    if not {("table", table) for table in _TABLES} <= {*found} or "trigger" in dict(found):
        raise damaged(path, "its tables have been changed")
