"""Read NumPy's NPZ and HDF5: features or images with labels, a column an array, or one matrix."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.data.dataset import Entries, Schema, compact
from eddl.data.files import damaged
from eddl.data.settings import DataSettings
from eddl.data.source import MOST_COLUMNS, Purpose, Source, require_unpackable, require_within
from eddl.data.table.cells import is_numeric
from eddl.data.table.collector import Frame, Labels, collect, read_frame
from eddl.data.table.columns import conventional_label, find
from eddl.data.table.header import Header, Row, sample_of, unique_names
from eddl.data.table.names import is_unlabelled, numbered
from eddl.errors import listed, require

HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_FEATURE_NAMES = ("feature_names", "featurenames", "columns", "column_names", "names", "features")
_CLASS_NAMES = ("classes", "class_names", "target_names", "label_names", "list_classes")
_BLOCK_CELLS = 100_000

Arrays = Mapping[str, Any]

_CHANNELS = (1, 3, 4)


def read_npz(path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    try:
        with zipfile.ZipFile(path) as archive:
            require_unpackable(sum(member.file_size for member in archive.infolist()), path)
            arrays = {
                member.filename.removesuffix(".npy"): _npy(archive, member, path)
                for member in archive.infolist()
            }
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged(path, str(error)) from error
    return read_arrays(arrays, path, settings, purpose)


def _npy(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> Any:
    formats = np.lib.format
    with archive.open(member) as file:
        is_old = formats.read_magic(file) == (1, 0)
        read_header = formats.read_array_header_1_0 if is_old else formats.read_array_header_2_0
        try:
            shape, _, dtype = read_header(file, max_header_size=1_000_000)
        except Exception as error:  # NumPy lets its tokenizer's and parser's errors through
            raise damaged(path, f"the header of {member.filename} is unreadable") from error
        require(
            not dtype.hasobject,
            f"{path} holds {member.filename} as Python objects, and loading those can run code. "
            "Save it with .astype(str) or as numbers.",
        )
        if math.prod(shape) * max(1, dtype.itemsize) > member.file_size:
            raise damaged(path, f"{member.filename} is shorter than its header says")
        file.seek(0)
        return formats.read_array(file, allow_pickle=False, max_header_size=1_000_000)


def read_hdf5(path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            require(
                not str(file.attrs.get("format")).startswith("eddl-"),
                f"{path} is one of EDDL's results, not a data set.",
            )
            require(
                "PYTABLES_FORMAT_VERSION" not in file.attrs,
                f"{path} was written by pandas or PyTables, which store pickles. Save it as CSV.",
            )
            arrays = own_datasets(file, path)
            for holder in (file, *arrays.values()):
                arrays |= {
                    key: np.asarray(holder.attrs[key])
                    for key in holder.attrs
                    if key in _FEATURE_NAMES + _CLASS_NAMES
                }
            return read_arrays(arrays, path, settings, purpose)
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise damaged(path, str(error)) from error


def read_arrays(arrays: Arrays, path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    arrays = {name: each for name, each in arrays.items() if each.shape}
    require(arrays, f"{path} holds no arrays. Check how it was saved.")
    tests = {name: each for name, each in arrays.items() if "test" in name.casefold()}
    if not any(each.ndim > 1 for each in tests.values()) or len(tests) == len(arrays):
        tests = {}
    rest = {name: each for name, each in arrays.items() if name not in tests}
    if not any(each.ndim > 1 for each in rest.values()):
        return _read_columns(rest, path, settings, purpose)

    values, labels = _pair(rest, path, settings.label, arrays)
    test_rows = 0
    if tests:
        more, more_labels = _pair(tests, path, None, arrays)
        require(
            more.shape[1:] == values.shape[1:] and len(labels) == len(more_labels),
            f"The training and test arrays of {path} do not match. Mend the file.",
        )
        values, test_rows = np.concatenate([values, more]), len(more)
        labels = {name: [*own, *chain(*more_labels.values())] for name, own in labels.items()}
    if values.ndim > 2:
        return read_images(np.asarray(values), labels, test_rows, path, purpose)
    require_within(values.shape[1], MOST_COLUMNS, "columns", path)
    names = _names(arrays, _FEATURE_NAMES) or numbered(values.shape[1])
    require(
        len(names) == values.shape[1],
        f"{path} has {len(names):,} names for {values.shape[1]:,} columns. Mend the file.",
    )
    frame = Frame(names, values, labels, test_rows=test_rows, may_hold_label=not labels)
    return read_frame(frame, path, replace(settings, label=None) if labels else settings, purpose)


def _pair(
    arrays: Arrays, path: Path, label: str | None, everything: Arrays
) -> tuple[Any, dict[str, list[str]]]:
    """The array of features, and the labels under their name if there are any."""
    tall = [name for name, each in arrays.items() if each.ndim > 1 and each.dtype.kind in "biuf"]
    wide = [name for name in tall if _stem(name) not in ("y", "label", "labels", "target")]
    wide = [name for name in wide if arrays[name].shape[1:] != (1,)] or wide
    require(
        len(wide) == 1,
        f"{path} must have one array of numbers with a row an entry, but has {len(wide)} among "
        f"{listed(list(arrays))}. Save the features as X and the labels as y.",
    )
    values = arrays[wide[0]]
    require(math.prod(values.shape), f"{path} has no entries. Check how it was saved.")
    others = [n for n in arrays if n != wide[0] and _stem(n) not in _FEATURE_NAMES + _CLASS_NAMES]
    others = others or [
        n for n in arrays if _stem(n) == "classes" and len(arrays[n]) == len(values)
    ]
    if not others:
        return values, {}
    stems = ["label" if _stem(name) == "y" else _stem(name) for name in others]
    if label is None:
        place = conventional_label(stems, range(len(stems)), path) if others[1:] else 0
    else:
        place = find("label", label, others, path)
    require(place is not None, f"Any of {listed(others)} could be the label. Set data.label=NAME.")
    name = others[place or 0]
    require(
        len(arrays[name]) == len(values),
        f"{path} has {len(values):,} entries, but {len(arrays[name]):,} labels in '{name}'.",
    )
    return values, {name: _labels(np.asarray(arrays[name]), _names(everything, _CLASS_NAMES), path)}


def _labels(labels: Any, classes: list[str], path: Path) -> list[str]:
    if labels.size > len(labels):
        is_flags = (
            labels.ndim == 2 and labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all()
        )
        require(
            is_flags and (labels.sum(axis=1) == 1).all(),
            f"{path} has several labels an entry. Give each entry one class.",
        )
        labels = labels.argmax(axis=1)
    labels = labels.reshape(-1)
    are_names = len(set(classes)) == len(classes) and not all(map(is_numeric, classes))
    is_index = labels.dtype.kind in "iuf" and np.isin(labels, range(len(classes))).all()
    return [classes[int(index)] for index in labels] if are_names and is_index else _texts(labels)


def _read_columns(arrays: Arrays, path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    columns: dict[str, Any] = {}
    for name, each in arrays.items():
        fields = each.dtype.names
        whole = np.asarray(each) if fields else each
        columns |= {f: whole[f] for f in fields} if fields else {name.rpartition("/")[2]: each}
    require(
        len({each.shape for each in columns.values()}) == 1,
        f"The arrays of {path} differ in length. Save the features as X and the labels as y.",
    )
    return read_columns(list(columns), list(columns.values()), path, settings, purpose)


def read_columns(
    keys: list[str], columns: list[Any], path: Path, settings: DataSettings, purpose: Purpose
) -> Source:
    def rows() -> Iterator[Row]:
        step = max(1, _BLOCK_CELLS // len(columns))
        for start in range(0, len(columns[0]), step):
            block = zip(*(_texts(each[start : start + step]) for each in columns), strict=True)
            yield from (Row(number, list(cells)) for number, cells in enumerate(block, start + 1))

    require_within(len(keys), MOST_COLUMNS, "columns", path)
    (names, notes), rest = unique_names(keys), rows()
    return collect(Header(names, None, sample_of(rest), notes), rest, path, settings, purpose)


def _names(arrays: Arrays, stems: tuple[str, ...]) -> list[str]:
    found = (each for name, each in arrays.items() if _stem(name) in stems and each.ndim == 1)
    return _texts(next(found, []))


def _stem(name: str) -> str:
    """`X_train`, `train/x` and `x` are all x."""
    stem = name.rpartition("/")[2].casefold()
    return stem.replace("train", "").replace("test", "").strip("_- ").removeprefix("set_")


def _texts(values: Any) -> list[str]:
    return [
        each.decode(errors="replace") if isinstance(each, bytes) else str(each)
        for each in np.asarray(values).tolist()
    ]


def read_images(
    images: NDArray[Any],
    labels: Mapping[str, Sequence[str]],
    test_rows: int,
    path: Path,
    purpose: Purpose,
) -> Source:
    notes = []
    images = images[:, None] if images.ndim == 3 else images
    require(images.ndim == 4, f"{path} has entries of shape {images.shape[1:]}, not images.")
    if images.shape[3] in _CHANNELS and images.shape[3] < images.shape[1]:
        images = images.transpose(0, 3, 1, 2)
    require(
        images.min() >= 0 and images.max() <= 255,
        f"The pixels of {path} must be from 0 to 255, or from 0 to 1. Save them unscaled.",
    )
    if images.dtype.kind in "bf" and images.max() <= 1:
        images = np.round(images * 255.0, 3)
        notes.append("The pixels are from 0 to 1, so they were multiplied by 255.")
    require(labels or purpose.label != "needed", f"{path} has no labels. Save them as y.")
    unlabelled = "", [""] * len(images)
    name, cells = next(iter(labels.items())) if labels and purpose.label != "unused" else unlabelled
    collected = Labels(name, path)
    for row, cell in enumerate(cells, 1):
        require(not (name and is_unlabelled(cell)), f"Image {row} of {path} has no label.")
        collected.add(cell, row)
    classes, codes, more = collected.finish(checked=not purpose.partial)
    pixels, cut = compact(images), len(images) - test_rows
    return Source(
        Schema(pixels.shape[1:], (), name, classes),
        Entries(pixels[:cut], codes[:cut]),
        Entries(pixels[cut:], codes[cut:]) if test_rows else None,
        (*notes, *more),
    )


def own_datasets(file: Any, path: Path) -> dict[str, Any]:
    """By their paths. A link is not followed, and a dataset that lives elsewhere is refused."""
    import h5py

    found = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            found[name] = item

    file.visititems(visit)
    for name, dataset in found.items():
        require(
            not (dataset.external or dataset.is_virtual),
            f"{path} keeps '{name}' in other files, which EDDL does not open. Save it as one file.",
        )
    # A dataset that was never written takes no space, whatever its shape.
    require_unpackable(sum((each.size or 0) * each.dtype.itemsize for each in found.values()), path)
    return found
