"""Withdraw batches: the others are stored anew, in their order, as if those had never come.

If a withdrawn batch had fixed the store's columns, the next one fixes them, and the columns that
were left out of the others come back. No other batch is lost. A batch that format version 1 stored
has only what fitted the store then, so it keeps the store's spellings and gains no columns.

A withdrawn batch that is sent again is stored under a new number.
"""

import json
import sqlite3
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.data.dataset import Entries, compact
from eddl.data.schema import Schema
from eddl.data.source import Source
from eddl.data.store.database import TYPES, Contents, expecting_agreement, transaction
from eddl.data.store.writing import NEWS, Heading, now, place
from eddl.data.table.names import class_key, class_order, match
from eddl.errors import BadInput

_NOTES_ON_THE_STORE = NEWS.format("features"), NEWS.format("classes")


class NoSuchBatch(BadInput):
    """The refusal to withdraw a batch that never came, or that has been withdrawn."""


@dataclass(frozen=True)
class Withdrawal:
    """The outcome of withdrawing batches from a store."""

    batches: tuple[int, ...]
    entries: int  # of those batches
    total: int


@dataclass(frozen=True)
class _Stored:
    """A batch as the store had it before the withdrawal."""

    heading: Heading
    notes: tuple[str, ...]
    numbers: range  # of its entries
    width: int
    earlier_width: int
    kind: str
    key_and_sha256: tuple[str, str]
    layout: dict[str, Any]  # empty if version 1 stored it


def withdraw_batches(path: Path, numbers: Collection[int]) -> Withdrawal:
    """All of them or none."""
    wanted = set(numbers)
    # Opening a store that is not there would make one.
    with expecting_agreement(path), transaction(path, writing=path.exists()) as database:
        before, batches = Contents.of(database), _stored(database)
        if absent := wanted - {each.heading.id for each in batches}:
            raise NoSuchBatch(f"There is no batch {min(absent)} in {path}. List its batches.")
        for each in batches:
            if each.heading.id in wanted:
                _delete_entries(database, each)
                database.execute("DELETE FROM batches WHERE id = ?", (each.heading.id,))
                database.execute("DELETE FROM layouts WHERE batch = ?", (each.heading.id,))
                row = each.heading.id, now(), each.numbers[0] - 1
                database.execute("INSERT INTO withdrawals VALUES (NULL, ?, ?, ?)", row)
        kept = [each for each in batches if each.heading.id not in wanted]
        total = _store_anew(database, kept, before, path)
    return Withdrawal(tuple(sorted(wanted)), before.entries - total, total)


def _stored(database: sqlite3.Connection) -> list[_Stored]:
    rows = database.execute(
        "SELECT id, b.key, b.sha256, origin, added_at, notes, entries, width, type,"
        " ifnull(l.key, b.key), ifnull(l.sha256, b.sha256), ifnull(layout, '{}')"
        " FROM batches b LEFT JOIN layouts l ON batch = id ORDER BY id"
    )
    batches: list[_Stored] = []
    for *heading, notes, count, width, kind, key, sha256, layout in rows:
        first, earlier_width = (batches[-1].numbers.stop, batches[-1].width) if batches else (1, 0)
        batches.append(
            _Stored(
                Heading(*heading),
                tuple(n for n in json.loads(notes) if not n.startswith(_NOTES_ON_THE_STORE)),
                range(first, first + count),
                width,
                earlier_width,
                kind,
                (key, sha256),
                json.loads(layout),
            )
        )
    return batches


def _delete_entries(database: sqlite3.Connection, batch: _Stored) -> None:
    ends = batch.numbers[0], batch.numbers[-1]
    database.execute("DELETE FROM entries WHERE id BETWEEN ? AND ?", ends)
    database.execute("DELETE FROM originals WHERE entry BETWEEN ? AND ?", ends)


def _store_anew(
    database: sqlite3.Connection, batches: list[_Stored], before: Contents, path: Path
) -> int:
    """One batch at a time, so that memory holds only one. Gives the number of entries."""
    for table in ("about", "features", "classes"):
        database.execute(f"DELETE FROM {table}")
    columns, total = _fixed_columns(batches, before), 0
    for batch in batches:
        original = _original(database, batch, before)
        if not original.schema.shape[1:]:
            names = original.schema.feature_names
            if columns is not None:
                names = _features_in(columns, original, Contents.of(database).schema)
            source = replace(_in_columns(original, names), sparse=columns is None)
        else:
            source = original
        _delete_entries(database, batch)
        contents = replace(Contents.of(database), entries=total)
        place(database, contents, batch.heading, source, original, batch.key_and_sha256, path)
        total += len(batch.numbers)
    return total


def _features_in(columns: Sequence[str], batch: Source, stored: Schema | None) -> tuple[str, ...]:
    """Those stored so far, and any that this batch adds in these columns, such as a category."""
    own, are_used = batch.schema, batch.entries.features.any(axis=0)
    places = dict(zip(own.columns, match(own.columns, columns), strict=True))
    more = [
        name
        for name, (column, value), is_used in zip(
            own.feature_names, own.origins, np.ravel(are_used), strict=True
        )
        if places[column] is not None and (value is None or is_used)
    ]
    known = stored.feature_names if stored else ()
    return *known, *(n for n, place in zip(more, match(more, known), strict=True) if place is None)


def _fixed_columns(batches: list[_Stored], before: Contents) -> tuple[str, ...] | None:
    """Those of the first batch, if that is a table. None if the store is to take in new ones.

    A table that lacks some of them would have been refused. It stays, and so the store keeps only
    the columns that all tables share, or goes on taking in new ones if it did.
    """
    tables = [each for each in batches if not each.layout.get("sparse", before.sparse)]
    if not tables or tables[0] is not batches[0]:
        return None
    shared = first = _own_schema(tables[0], before).columns
    for names in {_own_schema(each, before).columns for each in tables}:
        shared = tuple(
            n for n, p in zip(shared, match(shared, names), strict=True) if p is not None
        )
    return None if before.sparse and shared != first else shared


def _own_schema(batch: _Stored, before: Contents) -> Schema:
    assert before.schema
    names = batch.layout.get("features")
    names = before.schema.feature_names[: batch.width] if names is None else tuple(names)
    categorical = tuple(batch.layout.get("categorical", ()))
    return replace(before.schema, feature_names=names, categorical=categorical)


def _original(database: sqlite3.Connection, batch: _Stored, before: Contents) -> Source:
    """The batch in its own columns, classes and spellings."""
    assert before.schema
    known, layout, ends = before.schema, batch.layout, (batch.numbers[0], batch.numbers[-1])
    query = "SELECT class, features FROM entries WHERE id BETWEEN ? AND ? ORDER BY id"
    ids, blobs = zip(*database.execute(query, ends), strict=True)
    keys = {each: class_key(known.classes[each]) for each in set(ids)}
    present = [known.classes[each] for each in sorted(keys, key=lambda c: class_order(keys[c]))]
    classes = tuple(layout.get("classes", present))
    places = {class_key(name): place for place, name in enumerate(classes)}
    labels = np.array([places[keys[each]] for each in ids], np.int32)

    own = _own_schema(batch, before)
    names, own_names = known.feature_names[: batch.width], own.feature_names
    if layout.get("type"):
        query = "SELECT features FROM originals WHERE entry BETWEEN ? AND ? ORDER BY entry"
        names, blobs = own_names, tuple(blob for (blob,) in database.execute(query, ends))
    shape = known.shape if known.shape[1:] else (len(names),)
    kind = layout.get("type") or batch.kind
    values = np.frombuffer(b"".join(blobs), TYPES[kind]).reshape(len(batch.numbers), *shape)
    source = Source(
        Schema(
            shape, names, layout.get("label", known.label), classes, categorical=own.categorical
        ),
        Entries(values, labels),
        notes=batch.notes,
        sparse=layout.get("sparse", before.sparse),
    )
    if before.sparse and not layout:
        return _in_columns(source, _names_in_version_1(names, values, batch.earlier_width))
    return _in_columns(source, own_names)


def _names_in_version_1(
    names: Sequence[str], values: NDArray[Any], earlier_width: int
) -> list[str]:
    """It kept no layouts. A batch had the features that it uses, and those that came with it."""
    new = list(names[earlier_width:])
    own = [*compress(names, values[:, :earlier_width].any(axis=0).flat), *new]
    return sorted(own) if new == sorted(new) else own  # lists are read in name order


def _in_columns(source: Source, names: Sequence[str]) -> Source:
    """A feature that it lacks is 0."""
    schema, entries = source.schema, source.entries
    if tuple(names) == schema.feature_names:
        return source
    places = [-1 if place is None else place for place in match(names, schema.feature_names)]
    values = compact(np.pad(entries.features, [(0, 0), (0, 1)])[:, places])
    schema = replace(schema, shape=(len(names),), feature_names=tuple(names))
    schema = replace(
        schema, categorical=tuple(c for c in schema.categorical if c in schema.columns)
    )
    return replace(source, schema=schema, entries=Entries(values, entries.labels))
