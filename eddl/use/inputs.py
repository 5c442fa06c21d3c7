"""Entries for a model, from a file or from memory. The same rules hold for both."""

import json
import os.path
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from eddl.data import DataSettings, Schema
from eddl.data.download import NAMED_SETS
from eddl.data.formats import read_for
from eddl.data.formats.arrays import read_arrays
from eddl.data.formats.records import json_table
from eddl.data.source import Purpose, Source
from eddl.data.table.blocks import frame_table
from eddl.data.table.collector import read_entries
from eddl.data.table.names import numbered
from eddl.errors import BadInput, require

if TYPE_CHECKING:
    import pandas as pd

Records: TypeAlias = Sequence[Mapping[str, Any] | Sequence[str]]
Data: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | NDArray[Any] | Records"

_IN_MEMORY = Path("The input")


def read_input(
    data: Data, like: Schema, labelled: bool, label: str | None = None, encoding: str | None = None
) -> Source:
    if len(like.shape) == 1 and not like.feature_names:  # the items of a Dataset have no names
        like = replace(like, feature_names=tuple(numbered(like.shape[0])))
    purpose = Purpose("needed" if labelled else "unused", partial=True, like=like)
    source = _read(data, DataSettings("file", "-", label, encoding=encoding), purpose)
    require(
        source.schema.shape == like.shape,
        f"The model takes entries of shape {like.shape}, not {source.schema.shape}.",
    )
    for name, named in NAMED_SETS.items():  # their files number the classes that they name
        is_its_model = like.shape == named.shape and set(like.classes) <= set(named.classes)
        if is_its_model and labelled and all(map(str.isdecimal, source.schema.classes)):
            return named.adopt(source, name, Path(str(data)))
    return source


def _read(data: Any, settings: DataSettings, purpose: Purpose) -> Source:
    if isinstance(data, str | os.PathLike):
        return read_for(purpose, Path(os.path.expanduser(data)), settings)  # noqa: PTH111
    if _is_bare_array(data, purpose):
        is_mixed = hasattr(data, "columns") and purpose.like and purpose.like.categorical
        data = data.set_axis(numbered(data.shape[1]), axis=1) if is_mixed else np.asarray(data)
    if hasattr(data, "columns"):
        require(data.size, "The DataFrame is empty.")
        return read_entries(frame_table(data, _IN_MEMORY), settings, purpose)
    if isinstance(data, np.ndarray):
        assert purpose.like
        is_one = data.shape == purpose.like.shape or data.ndim < len(purpose.like.shape)
        return read_arrays({"X": data[None] if is_one else data}, _IN_MEMORY, settings, purpose)
    try:
        lines = [json.dumps(each, default=lambda value: value.tolist()) for each in data]
    except (TypeError, AttributeError) as error:
        raise BadInput(
            f"Give a path, a DataFrame, an array or a list of entries: {error}"
        ) from None
    require(lines, "The list of entries is empty.")
    table = json_table(lambda: iter(lines), _IN_MEMORY, settings.label, purpose)
    return read_entries(table, settings, purpose)


def _is_bare_array(data: Any, purpose: Purpose) -> bool:
    """A DataFrame whose columns have no names, or lists of numbers that are equally long."""
    if hasattr(data, "columns"):
        is_numbered = list(data.columns) == list(range(len(data.columns)))
        return is_numbered and not (purpose.like and "0" in purpose.like.feature_names)
    is_grid = isinstance(data, list) and all(isinstance(row, list) and row for row in data)
    return is_grid and len({*map(len, data)}) == 1 and isinstance(data[0][0], int | float)
