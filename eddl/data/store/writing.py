"""Add entries to a store.

The first batch decides the columns. After a table, later tables must have its columns, and other
columns or permissions are left out. After lists of permissions, APKs or libsvm, a batch adds its
features, which are 0 for older entries. A categorical column takes in new values in the same way.

Gaps are filled in file by file. Ids, free text and an official test split are not kept. Equal rows
within a batch are all kept.
"""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import compress
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eddl.data.schema import Schema
from eddl.data.settings import DataSettings
from eddl.data.source import MOST_CELLS, MOST_COLUMNS, Purpose, Source, require_within
from eddl.data.store.database import TYPES, Contents, transaction
from eddl.data.table.cells import readings
from eddl.data.table.names import class_key, is_permission, match
from eddl.errors import BadInput, listed, require

MOST_CLASSES = 1000
MOST_NAME_CHARACTERS = 500
# What one batch may add. More is taken for a wrong label, or for text in place of permissions.
MOST_NEW_CLASSES, MOST_ODD_CLASSES = 100, 20
MOST_NEW_FEATURES = 5000
NEWS = "New {} in the store: "


class Conflict(BadInput):
    """The refusal of a batch whose key was used before, for other entries."""


@dataclass(frozen=True)
class Batch:
    """The entries of one file or upload, which are stored and withdrawn together."""

    source: Source
    origin: str
    key: str | None = None  # a batch is stored once a key. Without one, once a content.
    scope: str = ""  # within which keys and contents are told apart
    original: Source | None = None  # as `read_original` gives it
    is_posted: bool = False  # by a device, so it may add less than the store's owner may


class Heading(NamedTuple):
    """The start of a row of the table `batches`."""

    id: int
    key: str
    sha256: str
    origin: str
    added_at: str


@dataclass(frozen=True)
class Receipt:
    """The outcome of adding one batch to a store."""

    batch: int
    entries: int  # of the batch
    duplicate: bool  # it had been stored before
    total: int
    notes: tuple[str, ...] = ()


def add_batches(path: Path, batches: Iterable[Batch]) -> list[Receipt]:
    """All of them or none. Once this returns, they survive a crash or a power cut."""
    with transaction(path, writing=True) as database:
        return [_add(database, batch, path) for batch in batches]


def read_original(
    read: Callable[[DataSettings, Purpose], Source],
    source: Source,
    settings: DataSettings,
    purpose: Purpose,
) -> Source | None:
    """The entries of `source` in their file's own columns, where the store's were chosen.

    The store keeps these, for when the batch that fixed its columns is withdrawn.
    """
    if not (purpose.like and purpose.like.feature_names):
        return None
    try:
        label = source.schema.label or settings.label
        original = read(replace(settings, label=label), replace(purpose, like=None))
    except BadInput:  # it makes sense only in the store's columns
        return None
    names = original.schema.feature_names
    is_usable = (
        np.array_equal(original.everything().labels, source.everything().labels)
        and (original.sparse or None not in match(source.schema.columns, original.schema.columns))
        and len(names) <= len(source.schema.feature_names) + MOST_NEW_FEATURES
        and all(len(name) <= MOST_NAME_CHARACTERS for name in names)
    )
    return original if is_usable else None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _add(database: sqlite3.Connection, batch: Batch, path: Path) -> Receipt:
    contents, original = Contents.of(database), batch.original or batch.source
    source = batch.source if contents.purpose().like else original
    rows = len(source.everything())
    # A withdrawal may change the store's columns, so a repeat is known in its own columns too.
    digest = _digest(source)
    digests = [digest, digest if original is source else _digest(original)]
    # The first release kept no float64.
    digests.append(_digest(source, "f4") if source.entries.features.itemsize == 8 else digest)
    keys = [json.dumps([batch.scope, batch.key or each]) for each in digests]
    earlier = database.execute(
        "SELECT id, sha256 FROM batches WHERE key IN (?, ?, ?)"
        " UNION SELECT batch, sha256 FROM layouts WHERE key IN (?, ?, ?)",
        keys * 2,
    ).fetchall()
    for number, sha256 in earlier:
        if sha256 in digests:
            return Receipt(number, rows, True, contents.entries, source.notes)
    if earlier:
        raise Conflict(f"The key '{batch.key}' was used for other entries. Use a new one.")

    _require_features(source, contents, batch.is_posted, path)
    _require_classes(source, contents, batch.is_posted, path)
    (last,) = database.execute(  # a withdrawn batch's number is never given again
        "SELECT max((SELECT ifnull(max(id), 0) FROM batches), ifnull(max(batch), 0))"
        " FROM withdrawals"
    ).fetchone()
    heading = Heading(last + 1, keys[0], digest, batch.origin, now())
    notes = place(database, contents, heading, source, original, (keys[1], digests[1]), path)
    return Receipt(heading.id, rows, False, contents.entries + rows, notes)


def place(
    database: sqlite3.Connection,
    contents: Contents,
    heading: Heading,
    source: Source,
    original: Source,
    key_and_sha256: tuple[str, str],
    path: Path,
) -> tuple[str, ...]:
    """Write a batch that fits after `contents`, and give its notes."""
    own, entries = source.schema, source.everything()
    if contents.schema is None:
        about = {"label": own.label, "sparse": source.sparse, "image": own.shape[1:] and own.shape}
        about |= {"categorical": own.categorical} if own.categorical else {}
        rows = [(name, json.dumps(value)) for name, value in about.items()]
        database.executemany("INSERT INTO about VALUES (?, ?)", rows)
    places, width = _place_features(database, own, contents.schema, path)
    numbers = range(contents.entries + 1, contents.entries + 1 + len(entries))
    require_within(numbers[-1] * width, MOST_CELLS, "cells", path)
    ids = _place_classes(database, own, contents.schema)
    notes = (*source.notes, *_news(contents.schema, own, places, ids))
    database.execute(
        "REPLACE INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*heading, json.dumps(notes), len(entries), width, entries.features.dtype.name),
    )
    blobs = _blobs(entries.features.reshape(len(entries), prod(own.shape)), places, width)
    database.executemany(
        "INSERT INTO entries VALUES (?, ?, ?, ?)",
        (
            (number, heading.id, ids[label], blob)
            for number, label, blob in zip(numbers, entries.labels.tolist(), blobs, strict=True)
        ),
    )
    names, kind = original.schema.feature_names, None
    if None in match(names, own.feature_names):
        values = original.everything().features
        kind, blobs = values.dtype.name, _blobs(values, np.arange(len(names)), len(names))
        pairs = zip(numbers, blobs, strict=True)
        database.executemany("INSERT INTO originals VALUES (?, ?)", pairs)
    is_as_stored = contents.schema and names == contents.schema.feature_names
    layout = {
        "label": original.schema.label,
        "sparse": original.sparse,
        "classes": original.schema.classes,
        "features": None if is_as_stored else names,
        "type": kind,
        "categorical": original.schema.categorical,
    }
    row = heading.id, *key_and_sha256, json.dumps(layout)
    database.execute("REPLACE INTO layouts VALUES (?, ?, ?, ?)", row)
    return notes


def _news(known: Schema | None, own: Schema, places: NDArray[np.intp], ids: list[int]) -> list[str]:
    if known is None:
        return []
    width = len(known.feature_names)
    new = {
        "features": [n for n, p in zip(own.feature_names, places, strict=False) if p >= width],
        "classes": [n for n, p in zip(own.classes, ids, strict=True) if p >= len(known.classes)],
    }
    return [f"{NEWS.format(kind)}{listed(names)}." for kind, names in new.items() if names]


def _digest(source: Source, kind: str | None = None) -> str:
    """Of the entries, not of how they were saved or of which other features the store has."""
    schema, entries = source.schema, source.everything()
    features, labels = entries.features, entries.labels
    # Two apps may well ask for the same permissions, so their names count. Row numbers do not.
    ids = [list(each) for each in source.ids.values() if not all(map(str.isdecimal, each))]
    used = features.any(axis=0) if schema.feature_names else np.zeros(0, bool)
    order = np.array(sorted(np.flatnonzero(used), key=schema.feature_names.__getitem__), np.intp)
    names = [schema.feature_names[column] for column in order]
    digest = hashlib.sha256(json.dumps([names, schema.classes, ids]).encode())
    for start in range(0, len(features), 1000):
        block = np.asarray(features[start : start + 1000], kind)
        digest.update((block.take(order, 1) if schema.feature_names else block).tobytes())
    digest.update(labels.astype("<i4").tobytes())
    return digest.hexdigest()


def _require_features(source: Source, contents: Contents, is_posted: bool, path: Path) -> None:
    own, known = source.schema, contents.schema
    if len(own.shape) > 1 or (known and len(known.shape) > 1):
        require(
            known is None or known.shape == own.shape,
            f"Entries of shape {own.shape} are unlike those in {path}. Use another store.",
        )
        return
    names = known.feature_names if known else ()
    is_new = [place is None for place in match(own.feature_names, names)]
    new = list(compress(own.feature_names, is_new))
    if contents.sparse:
        fits = source.sparse or not all(is_new) or any(map(is_permission, new))
    else:
        fits = (
            not known
            or {*own.columns} == {*known.columns}
            or (not new and len(is_new) == len(names))
        )
    require(
        not names or fits,
        f"The columns {listed(own.feature_names, 3)} are not those of {path}: {listed(names, 3)}.",
    )
    if len(new) > MOST_NEW_FEATURES and (names or (source.sparse and is_posted)):
        require(
            not is_posted,
            f"An upload may add {MOST_NEW_FEATURES:,} features, and this one has {len(new):,} new "
            f"ones: {listed(new, 3)}. Mend it, or store it with eddl data import.",
        )
        most = np.count_nonzero(source.everything().features[:, is_new], axis=1).max()
        require_within(most, MOST_NEW_FEATURES, "new features from one entry", path)


def _require_classes(source: Source, contents: Contents, is_posted: bool, path: Path) -> None:
    """A batch may be small, so unlike a file it is judged only by the classes that it adds."""
    own, known = source.schema, contents.schema.classes if contents.schema else ()
    keys, rows = set(map(class_key, known)), len(source.everything())
    new = [name for name in own.classes if class_key(name) not in keys]
    require_within(len(known) + len(new), MOST_CLASSES, "classes", path)
    fractional = any(value % 1 for name in new for value in readings(name).values())
    is_odd = len(new) > MOST_ODD_CLASSES and (fractional or (known and len(new) == rows))
    adds = f"The label '{own.label}' would add {len(new):,} classes in {rows:,} rows"
    require(
        not is_odd and len(new) <= max(MOST_NEW_CLASSES, rows / 2),
        f"{adds}, so it is an id or a quantity, not a class. Set data.label=COLUMN.",
    )
    require(
        not (is_posted and known and len(new) > MOST_NEW_CLASSES),
        f"{adds}, and an upload may add {MOST_NEW_CLASSES}. Set data.label=COLUMN, or store it "
        "with eddl data import.",
    )
    kinds = [{name.lstrip("-").isdecimal() for name in each} for each in (known, own.classes)]
    require(
        not known or kinds[0] & kinds[1],
        f"The classes {listed(own.classes)} and those of {path}, {listed(known)}, mix numbers and "
        "names. Write them in one way.",
    )


def _place_features(
    database: sqlite3.Connection, own: Schema, known: Schema | None, path: Path
) -> tuple[NDArray[np.intp], int]:
    """Each feature's place in the store, and the store's width."""
    if len(own.shape) > 1:
        return np.arange(prod(own.shape)), prod(own.shape)
    names = known.feature_names if known else ()
    places = dict(zip(own.feature_names, match(own.feature_names, names), strict=True))
    new = [name for name, place in places.items() if place is None]
    require_within(len(names) + len(new), MOST_COLUMNS, "columns", path)
    places.update(_append(database, "features", new, len(names)))
    return np.array(list(places.values()), np.intp), len(names) + len(new)


def _place_classes(database: sqlite3.Connection, own: Schema, known: Schema | None) -> list[int]:
    names = known.classes if known else ()
    ids = {class_key(name): place for place, name in enumerate(names)}
    new = [name for name in own.classes if class_key(name) not in ids]
    ids |= {class_key(name): place for name, place in _append(database, "classes", new, len(names))}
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
        block = np.asarray(own, TYPES[values.dtype.name])
        if not np.array_equal(places, np.arange(width)):
            block = np.zeros((len(own), width), block.dtype)
            block[:, places] = own
        yield from (row.tobytes() for row in block)
