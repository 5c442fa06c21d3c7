"""The store's tables, transactions on them, and reading what they hold.

`application_id` is "EDDL" in ASCII, and `user_version` is the format's version. Version 1 lacks the
last three tables. It is read as it is, and gains them when it is first written to.

- `about` has a JSON value for `label`, `sparse`, `image` (the shape) and any `categorical` columns.
- `features` and `classes` have the names, numbered from 0.
- `batches` has a row for each file or upload. Its `key` and `sha256` identify a repeat.
- `entries` has the first `width` features of each entry, as its batch's little-endian `type`.
- `layouts` describes each batch as its own file had it, in JSON: `label`, `sparse`, `classes`,
  `categorical`, `features` (null if they are the store's) and the `type` of its originals.
- `originals` has an entry's features in its batch's own columns, where the store left some out.
- `withdrawals` has each withdrawn batch, and the number of entries before it at that time.

Times are in UTC.
"""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from eddl.data.dataset import Entries
from eddl.data.files import damaged
from eddl.data.schema import Schema
from eddl.data.settings import DataSettings
from eddl.data.source import MOST_CELLS, Purpose, Source, require_within
from eddl.data.table.names import class_key, class_order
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

TYPES = {"uint8": "u1", "float32": "<f4", "float64": "<f8"}
_BLOCK_CELLS = 1_000_000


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


@dataclass(frozen=True)
class Contents:
    """A summary of what a store holds: its number of entries and their schema."""

    entries: int
    schema: Schema | None  # its classes are in the order of their ids
    sparse: bool  # it began with lists, so it takes in new features
    withdrawals: tuple[int, ...] = ()  # for each in turn, how many entries lay before its batch

    @classmethod
    def of(cls, database: sqlite3.Connection) -> "Contents":
        about = {k: json.loads(v) for k, v in database.execute("SELECT key, value FROM about")}
        query = "SELECT entries_before FROM withdrawals ORDER BY id"
        withdrawals = tuple(chain(*database.execute(query))) if version_of(database) > 1 else ()
        if not about:
            return cls(0, None, False, withdrawals)
        names, classes = (
            tuple(name for (name,) in database.execute(f"SELECT name FROM {table} ORDER BY rowid"))
            for table in ("features", "classes")
        )
        (entries,) = database.execute("SELECT max(id) FROM entries").fetchone()
        schema = Schema(tuple(about["image"] or [len(names)]), names, about["label"], classes)
        schema = replace(schema, categorical=tuple(about.get("categorical", ())))
        return cls(entries, schema, about["sparse"], withdrawals)

    def purpose(self) -> Purpose:
        """For reading entries that are to join these."""
        if self.sparse:
            return Purpose(partial=True, new_categories="never")
        return Purpose(partial=True, like=self.schema, new_categories="added")


def contents_of(path: Path) -> Contents:
    with transaction(path, writing=False) as database:
        return Contents.of(database)


def origins_of(path: Path) -> list[dict[str, Any]]:
    """Each origin, with its number of entries and the time of its last."""
    with transaction(path, writing=False) as database:
        rows = database.execute(
            "SELECT origin, sum(entries), max(added_at) FROM batches GROUP BY 1 ORDER BY min(id)"
        )
        return [dict(zip(("origin", "entries", "last"), row, strict=True)) for row in rows]


def batches_of(path: Path) -> list[dict[str, Any]]:
    """The oldest first."""
    with expecting_agreement(path), transaction(path, writing=False) as database:
        rows = database.execute(
            "SELECT id, entries, added_at, origin, notes FROM batches ORDER BY id"
        )
        keys = ("batch", "entries", "added_at", "origin", "notes")
        return [dict(zip(keys, (*row, json.loads(notes)), strict=True)) for *row, notes in rows]


def read_store(path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    with expecting_agreement(path), transaction(path, writing=False) as database:
        source = _read(database, path, settings.first)
    chooses = settings.label or settings.columns or settings.drop or settings.groups
    if not source.schema.feature_names or not (
        purpose.like or chooses or settings.categorical or settings.is_regression
    ):
        return source
    from eddl.data.table.blocks import source_table
    from eddl.data.table.collector import read_entries

    table = source_table(source, path)
    return replace(read_entries(table, settings, replace(purpose, partial=True)), grows=True)


def _read(database: sqlite3.Connection, path: Path, first: int | None) -> Source:
    contents = Contents.of(database)
    schema, rows = contents.schema, first or contents.entries
    require(schema and prod(schema.shape), f"{path} has no entries with features yet. Add some.")
    require(rows <= contents.entries, f"data.first={first}, but {path} has {contents.entries:,}.")
    assert schema
    batches = database.execute(
        "SELECT entries, width, type FROM batches"
        " WHERE id <= (SELECT batch FROM entries WHERE id = ?) ORDER BY id",
        (rows,),
    ).fetchall()
    width = max(width for _, width, _ in batches)
    require_within(rows * width, MOST_CELLS, "cells", path)
    features = np.zeros((rows, width), np.result_type(*{TYPES[kind] for *_, kind in batches}))
    ids, done = np.zeros(rows, np.int32), 0
    cursor = database.execute("SELECT class, features FROM entries ORDER BY id")
    for count, own_width, kind in batches:
        end = min(rows, done + count)
        while done < end:
            block = cursor.fetchmany(min(end - done, 1 + _BLOCK_CELLS // (1 + width)))
            classes, blobs = zip(*block, strict=True)
            span = slice(done, done := done + len(block))
            values = np.frombuffer(b"".join(blobs), TYPES[kind]).reshape(len(block), own_width)
            features[span, :own_width], ids[span] = values, classes
    if done < rows or not (features.dtype == np.uint8 or np.isfinite(features).all()):
        raise ValueError
    present = sorted(np.unique(ids), key=lambda each: class_order(class_key(schema.classes[each])))
    places = np.zeros(len(schema.classes), np.int32)
    places[present] = range(len(present))
    shape = (width,) if schema.feature_names else schema.shape
    names = tuple(schema.classes[each] for each in present)
    return Source(
        replace(schema, shape=shape, feature_names=schema.feature_names[:width], classes=names),
        Entries(features.reshape(rows, *shape), places[ids]),
        sparse=contents.sparse,
        grows=True,
    )
