"""What a store holds."""

import json
import sqlite3
from dataclasses import dataclass, replace
from itertools import chain
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from eddl.data.entries import Entries
from eddl.data.frame import Frame, read_frame
from eddl.data.limits import MOST_CELLS, require_within
from eddl.data.purpose import Purpose
from eddl.data.schema import Schema
from eddl.data.settings import DataSettings
from eddl.data.source import Source
from eddl.data.store.database import expecting_agreement, transaction, version_of
from eddl.data.table.labels import class_key, class_order
from eddl.errors import require

TYPES = {"uint8": "u1", "float32": "<f4"}
_BLOCK_CELLS = 1_000_000


@dataclass(frozen=True)
class Contents:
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
        return cls(entries, schema, about["sparse"], withdrawals)

    def purpose(self) -> Purpose:
        """For reading entries that are to join these."""
        return Purpose(partial=True, like=None if self.sparse else self.schema)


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
    schema, entries = source.schema, source.entries
    chooses = settings.label or settings.columns or settings.drop or settings.groups
    if not schema.feature_names or not (purpose.like or chooses):
        return source
    values = entries.features
    if source.sparse:
        from scipy.sparse import csr_array

        values = csr_array(values)
    labels = {schema.label: [schema.classes[label] for label in entries.labels]}
    frame = Frame(list(schema.feature_names), values, labels, sparse=source.sparse)
    return replace(read_frame(frame, path, settings, replace(purpose, partial=True)), grows=True)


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
        Schema(shape, schema.feature_names[:width], schema.label, names),
        Entries(features.reshape(rows, *shape), places[ids]),
        sparse=contents.sparse,
        grows=True,
    )
