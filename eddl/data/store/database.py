"""The store's tables, and transactions on them."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path

from eddl.data.files import damaged
from eddl.errors import BadInput, EddlError, require

MAGIC = b"SQLite format 3\0"
APPLICATION_ID = int.from_bytes(b"EDDL")
WAIT_SECONDS = 120  # for another writer

# Closing any descriptor of a file drops all of a process's POSIX locks on it, SQLite's included.
_ONE_AT_A_TIME = threading.RLock()

_TABLES_OF_1 = (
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
_TABLES_OF_2 = (
    """CREATE TABLE layouts (
        batch INTEGER PRIMARY KEY REFERENCES batches, key TEXT NOT NULL UNIQUE,
        sha256 TEXT NOT NULL, layout TEXT NOT NULL)""",
    "CREATE TABLE originals (entry INTEGER PRIMARY KEY REFERENCES entries, features BLOB NOT NULL)",
    """CREATE TABLE withdrawals (
        id INTEGER PRIMARY KEY, batch INTEGER NOT NULL, withdrawn_at TEXT NOT NULL,
        entries_before INTEGER NOT NULL)""",
)
_TABLES = (_TABLES_OF_1, _TABLES_OF_2)  # each version only adds tables
FORMAT_VERSION = len(_TABLES)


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
                yield _upgraded(database) if writing else database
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


@contextmanager
def expecting_agreement(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise damaged(path, "its tables do not agree") from error


def _connect(uri: str) -> sqlite3.Connection:
    database = sqlite3.connect(uri, timeout=WAIT_SECONDS, isolation_level=None, uri=True)
    # With a rollback journal the store is one file. EXTRA also syncs the journal's removal.
    database.execute("PRAGMA synchronous = EXTRA")
    database.execute("PRAGMA trusted_schema = OFF")
    return database


def _created(database: sqlite3.Connection) -> sqlite3.Connection:
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    return _upgraded(database)


def _upgraded(database: sqlite3.Connection) -> sqlite3.Connection:
    for table in chain(*_TABLES[version_of(database) :]):
        database.execute(table)
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    return database


def version_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _require_store(database: sqlite3.Connection, path: Path) -> None:
    owner, version = database.execute("PRAGMA application_id").fetchone()[0], version_of(database)
    require(owner == APPLICATION_ID, f"{path} is not an entry store. Export its table as CSV.")
    require(
        version <= FORMAT_VERSION,
        f"{path} has format version {version}, from a newer EDDL. Upgrade EDDL to open it.",
    )
    # A view in a table's place, or a trigger, would be someone else's program.
    found = database.execute("SELECT type, sql FROM sqlite_master").fetchall()
    needed = {("table", table) for table in chain(*_TABLES[: max(1, version)])}
    if not needed <= {*found} or "trigger" in dict(found):
        raise damaged(path, "its tables have been changed")
