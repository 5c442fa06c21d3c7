"""Tell formats apart by content, and hand each to its reader."""

import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from eddl.data import store
from eddl.data.files import decoded, encodings, head, lines, require_bounded, visible_files
from eddl.data.formats import arrays, images, permissions, records, text
from eddl.data.settings import DataSettings
from eddl.data.source import TRAINING, Purpose, Source
from eddl.data.table import read_table
from eddl.errors import BadInput, listed, require

_SNIFFED_BYTES = 256_000  # an ARFF file may open with pages of comments
_TEXT_FORMATS = (
    (records.is_json, records.read_json),
    (text.is_arff, text.read_arff),
    (text.is_libsvm, text.read_libsvm),
)
# For finding features that give the label away:
_SAMPLE_CELLS = 1_000_000
_LEAST_ROWS = 20  # on each side, so that chance does not do it
_LEAST_SHARE = 0.1
_EXCEPTIONS = 0.01


def read_for(purpose: Purpose, path: Path, settings: DataSettings) -> Source:
    """Read a file or a folder."""
    return checked(_read_any(path, settings, purpose), path, settings, purpose)


def checked(source: Source, path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    """What any reader gave, if it fits the settings and the purpose, with notes on leaks."""
    schema, labels = source.schema, source.entries.labels
    require(
        settings.first is None or source.grows,
        f"data.first applies to an entry store, which {path} is not. Leave it out.",
    )
    if not schema.feature_names:
        for key in ("label", "columns", "drop", "groups"):
            require(
                getattr(settings, key) in (None, schema.label if key == "label" else None),
                f"{path} holds images, which have no columns. Leave out data.{key}.",
            )
    if not schema.classes:
        return source
    may_be_one = purpose.partial or (purpose.label == "optional" and source.sparse)
    require(
        may_be_one or labels.min() != labels.max(),
        f"{path} has only one class: '{schema.label}' is always "
        f"'{schema.classes[labels[0]]}'. Add entries of another class"
        + (", or set data.label=COLUMN." if schema.feature_names else "."),
    )
    if schema.feature_names and not purpose.like:
        return replace(source, notes=(*_leak_notes(source), *source.notes))
    return source


def read_text(path: Path, settings: DataSettings, purpose: Purpose = TRAINING) -> Source:
    """Any of the formats that are text."""
    require_bounded(path)
    start = head(path, _SNIFFED_BYTES)
    require(start, f"{path} is empty. Check how it was saved or copied.")
    first = start.decode(encodings(start)[0], "replace").splitlines(keepends=True)
    reader = next((reader for fits, reader in _TEXT_FORMATS if fits(first)), None)
    if reader:
        return decoded(
            path, lambda raw, encoding: reader(lines(raw, encoding, path), path, settings, purpose)
        )
    return read_table(path, settings, purpose)


def _read_any(path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    if store.is_store(path):
        return store.read_store(path, settings, purpose)
    try:
        if path.is_dir():
            return _read_folder(path, settings, purpose)
        # The readers open a file more than once, which a pipe would not survive.
        require(
            path.is_file() or not path.exists(),
            f"{path} is a pipe or a device. Save the data to a file first.",
        )
        with path.open("rb") as file:
            magic = file.read(16)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if magic.startswith(arrays.HDF5_MAGIC):
        return arrays.read_hdf5(path, settings, purpose)
    members = _members(path) if magic.startswith(b"PK") else []
    if permissions.MANIFEST in members:
        return permissions.read_apks([path], path, settings, purpose)
    if members and all(name.endswith(".npy") for name in members):
        return arrays.read_npz(path, settings, purpose)
    start = head(path)
    if images.is_batch(path):
        return images.read_batches([path])
    if images.is_archive(start):
        return images.read_archive(path)
    if images.is_idx(start):
        if purpose.label == "unused":
            return images.read_unlabelled(path)
        return images.read_idx(images.siblings(path))
    return read_text(path, settings, purpose)


def _members(path: Path) -> list[str]:
    flaws = zipfile.BadZipFile, OSError, ValueError, RuntimeError  # which `head` will name
    with suppress(*flaws), zipfile.ZipFile(path) as archive:
        return archive.namelist()
    return []


def _read_folder(folder: Path, settings: DataSettings, purpose: Purpose) -> Source:
    if apks := permissions.apk_files(folder):
        return permissions.read_apks(apks, folder, settings, purpose)
    # Unpacking an archive usually adds one level.
    for pattern in ("*", "*/*"):
        files = visible_files(folder, pattern)
        batches = [path for path in files if images.is_batch(path)]
        idx = [] if batches else images.idx_files(files)
        found = sorted({str(path.parent) for path in batches + idx})
        require(len(found) < 2, f"{folder} holds several data sets. Name one: {', '.join(found)}.")
        if found:
            return images.read_batches(batches) if batches else images.read_idx(idx)
        archives = [p for p in files if p.name.endswith((".tar", ".tar.gz", ".tgz"))]
        if pattern == "*" and len(archives) == 1:
            return images.read_archive(archives[0])
    raise BadInput(
        f"The folder {folder} holds neither IDX files nor CIFAR-10 nor APKs. "
        "For a table, name its file."
    )


def _leak_notes(source: Source) -> list[str]:
    """On features where one threshold tells a large class from the rest, but for 1% of each."""
    schema, entries = source.schema, source.entries
    step = -(-entries.features.size // _SAMPLE_CELLS)
    rows = np.random.default_rng(0).permutation(len(entries))[::step]
    features, labels = entries.features[rows], entries.labels[rows]
    leaks = np.zeros(len(schema.feature_names), bool)
    for label, count in enumerate(np.bincount(labels)):
        if min(count, len(rows) - count) >= max(_LEAST_ROWS, _LEAST_SHARE * len(rows)):
            (low, high), (others_low, others_high) = (
                np.quantile(features[side], [_EXCEPTIONS, 1 - _EXCEPTIONS], 0, method="nearest")
                for side in (labels == label, labels != label)
            )
            leaks |= (low > others_high) | (high < others_low)
    names = [name for name, leak in zip(schema.feature_names, leaks, strict=True) if leak]
    if not names:
        return []
    return [
        f"These columns may give the label away, as each alone tells a class from the rest: "
        f"{listed(names)}. If so, set data.drop={','.join(names[:8])}."
    ]
