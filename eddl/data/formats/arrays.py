"""Read NumPy's files and HDF5: features with labels, a column an array, or one matrix.

The labels are the array called `y`, `labels` or `data.label`, and `feature_names` and `classes`
give names. Arrays with `test` in their names are the test split. One array of records is a table.
Arrays of Python objects, and HDF5 from `pandas.to_hdf`, are refused, since reading them runs code.
"""

import math
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from eddl.data.files import DAMAGE, damaged, own_datasets
from eddl.data.formats.streams import Stacked, read_npy
from eddl.data.formats.tensors import read_tensors
from eddl.data.settings import DataSettings
from eddl.data.source import Purpose, Source, require_unpackable
from eddl.data.table.blocks import frame_table, matrix_table
from eddl.data.table.cells import as_text, is_numeric
from eddl.data.table.collector import read_entries
from eddl.data.table.columns import conventional_label, find
from eddl.data.table.names import numbered
from eddl.errors import listed, require

_FEATURE_NAMES = ("feature_names", "featurenames", "columns", "column_names", "names", "features")
_CLASS_NAMES = ("classes", "class_names", "target_names", "label_names", "list_classes")

Arrays = Mapping[str, Any]


def read_numpy(path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    """An .npz, or an .npy, which has no labels unless data.label names one of its columns."""
    with ExitStack() as stack:

        def reopen(member: zipfile.ZipInfo | None = None) -> IO[bytes]:
            return stack.enter_context(archive.open(member) if member else path.open("rb"))

        try:
            if is_archive := reopen().read(2) == b"PK":
                archive = stack.enter_context(zipfile.ZipFile(path))
                require_unpackable(sum(member.file_size for member in archive.infolist()), path)
                arrays = {
                    each.filename[:-4]: read_npy(partial(reopen, each), each.file_size, path)
                    for each in archive.infolist()
                }
            else:
                arrays = {"X": read_npy(reopen, path.stat().st_size, path)}
        except (*DAMAGE, ValueError) as error:
            raise damaged(path, str(error)) from error
        return read_arrays(arrays, path, settings, purpose, may_hold_label=is_archive)


def read_hdf5(path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            is_result = str(file.attrs.get("format")).startswith("eddl-")
            require(not is_result, f"{path} is one of EDDL's results, not a data set.")
            require(
                "PYTABLES_FORMAT_VERSION" not in file.attrs,
                f"{path} was written by pandas or PyTables, which store pickles. Save it as CSV.",
            )
            arrays = own_datasets(file, path)
            for holder in (file, *arrays.values()):
                named = {*holder.attrs} & {*_FEATURE_NAMES, *_CLASS_NAMES}
                arrays |= {key: np.asarray(holder.attrs[key]) for key in sorted(named)}
            return read_arrays(arrays, path, settings, purpose)
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise damaged(path, str(error)) from error


def read_arrays(
    arrays: Arrays,
    path: Path,
    settings: DataSettings,
    purpose: Purpose,
    may_hold_label: bool = True,
) -> Source:
    arrays = {name: each for name, each in arrays.items() if each.shape}
    require(arrays, f"{path} holds no arrays. Check how it was saved.")
    tests = {name: each for name, each in arrays.items() if "test" in name.casefold()}
    if not any(each.ndim > 1 for each in tests.values()) or len(tests) == len(arrays):
        tests = {}
    rest = {name: each for name, each in arrays.items() if name not in tests}
    if not any(each.ndim > 1 for each in rest.values()):
        return read_entries(frame_table(_columns(rest, path), path), settings, purpose)

    (values, labels), first_test_row = _pair(rest, path, settings.label, arrays), None
    if tests:
        more, more_labels = _pair(tests, path, None, arrays)
        fits = more.shape[1:] == values.shape[1:] and len(labels) == len(more_labels)
        require(fits, f"The training and test arrays of {path} do not match. Mend the file.")
        values, first_test_row = Stacked([values, more]), len(values) + 1
        labels = {
            name: np.concatenate([own, *more_labels.values()]) for name, own in labels.items()
        }
    if values.ndim > 2:
        own = np.asarray(Stacked([values]))
        return read_tensors(own, labels, first_test_row, path, settings, purpose)
    names, width = _names(arrays, _FEATURE_NAMES) or numbered(values.shape[1]), values.shape[1]
    require(len(names) == width, f"{path} has {len(names):,} names for {width:,} columns.")
    declares = bool(labels) or not may_hold_label
    table = matrix_table(
        names, values, labels, path, first_test_row=first_test_row, declares=declares
    )
    return read_entries(table, replace(settings, label=None) if labels else settings, purpose)


def _pair(arrays: Arrays, path: Path, label: str | None, everything: Arrays) -> tuple[Any, Arrays]:
    """The array of features, and the labels under their name if there are any."""
    tall = [name for name, each in arrays.items() if each.ndim > 1 and each.dtype.kind in "biuf"]
    wide = [name for name in tall if _stem(name) not in ("y", "label", "labels", "target")]
    wide = [name for name in wide if arrays[name].shape[1:] != (1,)] or wide
    require(
        len(wide) == 1,
        f"{path} must have one array of numbers with a row an entry, but has {len(wide)} among "
        f"{listed(list(arrays))}. Save the features as X and the labels as y.",
    )
    values, place = arrays[wide[0]], None
    require(math.prod(values.shape), f"{path} has no entries. Check how it was saved.")
    others = [n for n in arrays if n != wide[0] and _stem(n) not in _FEATURE_NAMES + _CLASS_NAMES]
    others = others or [
        n for n in arrays if _stem(n) == "classes" and len(arrays[n]) == len(values)
    ]
    if not others:
        return values, {}
    stems = ["label" if _stem(name) == "y" else _stem(name) for name in others]
    place = (
        find("label", label, others, path)
        if label
        else conventional_label(stems, range(len(stems)), path)
    )
    require(
        place is not None or not others[1:],
        f"Any of {listed(others)} could be the label. Set data.label=NAME.",
    )
    labels = np.asarray(arrays[name := others[place or 0]])
    require(
        len(labels) == len(values),
        f"{path} has {len(values):,} entries, but {len(labels):,} labels in '{name}'.",
    )
    if labels.size > len(labels):
        is_flags = (
            labels.ndim == 2 and labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all()
        )
        require(
            is_flags and (labels.sum(axis=1) == 1).all(),
            f"{path} has several labels an entry. Only a data.loader's Dataset may.",
        )
        labels = labels.argmax(axis=1)
    labels, classes = labels.reshape(-1), _names(everything, _CLASS_NAMES)
    are_names = len(set(classes)) == len(classes) and not all(map(is_numeric, classes))
    if are_names and labels.dtype.kind in "iuf" and np.isin(labels, range(len(classes))).all():
        labels = np.array(classes)[labels.astype(int)]
    return values, {name: labels.astype(object)}


def _columns(arrays: Arrays, path: Path) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name, each in ((name, np.asarray(each)) for name, each in arrays.items()):
        columns |= {f: each[f] for f in each.dtype.names or ()} or {name.rpartition("/")[2]: each}
    are_alike = len({each.shape for each in columns.values()}) == 1
    require(
        are_alike,
        f"The arrays of {path} differ in length. Save the features as X and the labels as y.",
    )
    return pd.DataFrame({name: each.tolist() for name, each in columns.items()})


def _names(arrays: Arrays, stems: tuple[str, ...]) -> list[str]:
    found = (each for name, each in arrays.items() if _stem(name) in stems and each.ndim == 1)
    return list(map(as_text, np.asarray(next(found, [])).tolist()))


def _stem(name: str) -> str:
    """`X_train`, `train/x` and `x` are all x."""
    stem = name.rpartition("/")[2].casefold()
    return stem.replace("train", "").replace("test", "").strip("_- ").removeprefix("set_")
