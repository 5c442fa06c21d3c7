"""Add entries to a store. Nothing in one is ever changed or removed."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.data.limits import MOST_CELLS, MOST_COLUMNS, require_within
from eddl.data.names import is_permission, match
from eddl.data.schema import Schema
from eddl.data.source import Source
from eddl.data.store.database import transaction
from eddl.data.store.reading import TYPES, Contents
from eddl.data.table.labels import class_key
from eddl.errors import BadInput, listed, require

MOST_CLASSES = 1000
MOST_NAME_CHARACTERS = 500


class Conflict(BadInput):
    """A key came again, with other entries."""


@dataclass(frozen=True)
class Batch:
    source: Source
    origin: str
    key: str | None = None  # a batch is stored once a key. Without one, once a content.
    scope: str = ""  # within which keys and contents are told apart


@dataclass(frozen=True)
class Receipt:
    batch: int
    entries: int  # of the batch
    duplicate: bool  # it had been stored before
    total: int
    notes: tuple[str, ...] = ()


def add_batches(path: Path, batches: Iterable[Batch]) -> list[Receipt]:
    """All of them or none. Once this returns, they survive a crash or a power cut."""
    with transaction(path, writing=True) as database:
        return [_add(database, batch, path) for batch in batches]


def _add(database: sqlite3.Connection, batch: Batch, path: Path) -> Receipt:
    source, contents = batch.source, Contents.of(database)
    own, entries = source.schema, source.everything()
    digest = _digest(source, entries.features, entries.labels)
    key = json.dumps([batch.scope, batch.key or digest])
    if earlier := database.execute(
        "SELECT id, sha256 FROM batches WHERE key = ?", (key,)
    ).fetchone():
        if earlier[1] != digest:
            raise Conflict(f"The key '{batch.key}' was used for other entries. Use a new one.")
        return Receipt(earlier[0], len(entries), True, contents.entries, source.notes)

    if contents.schema is None:
        about = {"label": own.label, "sparse": source.sparse, "image": own.shape[1:] and own.shape}
        rows = [(name, json.dumps(value)) for name, value in about.items()]
        database.executemany("INSERT INTO about VALUES (?, ?)", rows)
    places, width = _place_features(database, source, contents, path)
    total = contents.entries + len(entries)
    require_within(total * width, MOST_CELLS, "cells", path)
    ids = _place_classes(database, own, contents, path)
    notes = (*source.notes, *_news(contents.schema, own, places, ids))
    kind = entries.features.dtype.name
    now = datetime.now(UTC).isoformat(timespec="seconds")
    number = database.execute(
        "INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
        (key, digest, batch.origin, now, json.dumps(notes), len(entries), width, kind),
    ).lastrowid
    blobs = _blobs(entries.features.reshape(len(entries), prod(own.shape)), places, width)
    database.executemany(
        "INSERT INTO entries VALUES (NULL, ?, ?, ?)",
        ((number, ids[label], blob) for label, blob in zip(entries.labels, blobs, strict=True)),
    )
    return Receipt(number or 0, len(entries), False, total, notes)


def _news(known: Schema | None, own: Schema, places: NDArray[np.intp], ids: list[int]) -> list[str]:
    if known is None:
        return []
    width = len(known.feature_names)
    new = {
        "features": [n for n, p in zip(own.feature_names, places, strict=False) if p >= width],
        "classes": [n for n, p in zip(own.classes, ids, strict=True) if p >= len(known.classes)],
    }
    return [f"New {kind} in the store: {listed(names)}." for kind, names in new.items() if names]


def _digest(source: Source, features: NDArray[Any], labels: NDArray[np.int32]) -> str:
    """Of the entries, not of how they were saved or of which other features the store has."""
    schema = source.schema
    # Two apps may well ask for the same permissions, so their names count. Row numbers do not.
    ids = [list(each) for each in source.ids.values() if not all(map(str.isdecimal, each))]
    used = features.any(axis=0) if schema.feature_names else np.zeros(0, bool)
    order = sorted(np.flatnonzero(used), key=schema.feature_names.__getitem__)
    names = [schema.feature_names[column] for column in order]
    digest = hashlib.sha256(json.dumps([names, schema.classes, ids]).encode())
    for start in range(0, len(features), 1000):
        block = features[start : start + 1000]
        digest.update((block[:, order] if schema.feature_names else block).tobytes())
    digest.update(labels.astype("<i4").tobytes())
    return digest.hexdigest()


def _place_features(
    database: sqlite3.Connection, source: Source, contents: Contents, path: Path
) -> tuple[NDArray[np.intp], int]:
    """Each feature's place in the store, and the store's width."""
    own, known = source.schema, contents.schema
    if len(own.shape) > 1 or (known and len(known.shape) > 1):
        require(
            known is None or known.shape == own.shape,
            f"Entries of shape {own.shape} are unlike those in {path}. Use another store.",
        )
        return np.arange(prod(own.shape)), prod(own.shape)
    names = known.feature_names if known else ()
    places = dict(zip(own.feature_names, match(own.feature_names, names), strict=True))
    new = [name for name, place in places.items() if place is None]
    if contents.sparse:
        fits = source.sparse or len(new) < len(places) or any(map(is_permission, new))
    else:
        fits = not new and len(places) == len(names)
    require(
        not names or fits,
        f"The columns {listed(own.feature_names, 3)} are not those of {path}: {listed(names, 3)}.",
    )
    require_within(len(names) + len(new), MOST_COLUMNS, "columns", path)
    places.update(_append(database, "features", new, len(names)))
    return np.array(list(places.values()), np.intp), len(names) + len(new)


def _place_classes(
    database: sqlite3.Connection, own: Schema, contents: Contents, path: Path
) -> list[int]:
    known = contents.schema.classes if contents.schema else ()
    ids = {class_key(name): place for place, name in enumerate(known)}
    new = [name for name in own.classes if class_key(name) not in ids]
    kinds = [{name.lstrip("-").isdecimal() for name in each} for each in (known, own.classes)]
    require(
        not known or kinds[0] & kinds[1],
        f"The classes {listed(own.classes)} and those of {path}, {listed(known)}, mix numbers and "
        "names. Write them in one way.",
    )
    require_within(len(known) + len(new), MOST_CLASSES, "classes", path)
    ids |= {class_key(name): place for name, place in _append(database, "classes", new, len(known))}
    return [ids[class_key(name)] for name in own.classes]


def _append(
    database: sqlite3.Connection, table: str, names: list[str], first: int
) -> list[tuple[str, int]]:
    long = [name for name in names if len(name) > MOST_NAME_CHARACTERS]
    require(not long, f"A name may have {MOST_NAME_CHARACTERS} characters, unlike {listed(long)}.")
    database.executemany(f"INSERT INTO {table} VALUES (?, ?)", enumerate(names, first))
    return [(name, place) for place, name in enumerate(names, first)]


def _blobs(values: NDArray[Any], places: NDArray[np.intp], width: int) -> Iterator[bytes]:
    step = 1 + 1_000_000 // (1 + width)
    for start in range(0, len(values), step):
        own = values[start : start + step]
        block = np.zeros((len(own), width), TYPES[values.dtype.name])
        block[:, places] = own
        yield from (row.tobytes() for row in block)
