"""From files into an entry store."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from eddl.data.formats import read_for
from eddl.data.formats.permissions import apk_files, class_of
from eddl.data.settings import DataSettings
from eddl.data.source import Purpose, Source
from eddl.data.store import Batch, add_batches, contents_of, read_original
from eddl.data.table.cells import tidy
from eddl.errors import printable, require


@dataclass(frozen=True)
class Report:
    """The outcome of importing one file or folder."""

    file: str
    added: int
    repeated: int
    total: int  # in the store, after it
    notes: list[str]


def import_files(
    store: Path,
    paths: Sequence[Path],
    settings: DataSettings,
    all_of: str | None,
    origin: str | None,
) -> list[Report]:
    """All are read before any is stored. `all_of` is every entry's class."""
    contents, groups = contents_of(store), list[list[Batch]]()
    purpose = contents.purpose()
    for path in paths:
        require(path.resolve() != store.resolve(), f"{path} is the store itself.")
        groups.append(list(_batches(path, settings, purpose, all_of, origin)))
        first = groups[0][0].source
        if not (contents.entries or first.sparse):  # its columns become the store's
            purpose = replace(purpose, like=first.schema)
    receipts, reports = iter(add_batches(store, chain(*groups))), []
    for path, batches in zip(paths, groups, strict=True):
        own = list(islice(receipts, len(batches)))
        added, repeated = (sum(r.entries for r in own if r.duplicate is d) for d in (False, True))
        notes = list(dict.fromkeys(note for receipt in own for note in receipt.notes))
        reports.append(Report(str(path), added, repeated, own[-1].total, notes))
    return reports


def _batches(
    path: Path, settings: DataSettings, purpose: Purpose, all_of: str | None, origin: str | None
) -> Iterator[Batch]:
    """An APK is a batch of its own, known by its bytes: two may well have the same permissions."""
    apks = apk_files(path)
    for file in apks or [path]:
        name = all_of or (apks and class_of(file, path))
        read, own = partial(_read, file), replace(purpose, label="unused") if name else purpose
        source = read(settings, own)
        original = read_original(read, source, settings, own)
        if name:
            source, original = _labelled(source, name), original and _labelled(original, name)
        where = printable(origin or str(file.absolute()))
        if apks:
            with file.open("rb") as content:
                key = f"{hashlib.file_digest(content, 'sha256').hexdigest()} {name}"
            original = original and replace(original, ids={})
            yield Batch(replace(source, ids={}), where, key, original=original)
        else:
            yield Batch(source, where, scope=where if origin else "", original=original)


def _read(file: Path, settings: DataSettings, purpose: Purpose) -> Source:
    return read_for(purpose, file, settings)


def _labelled(source: Source, name: str) -> Source:
    require(not source.schema.classes, "These entries have classes already. Leave out --class.")
    return replace(source, schema=replace(source.schema, label="label", classes=(tidy(name),)))
