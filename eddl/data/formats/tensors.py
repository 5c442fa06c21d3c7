"""Entries of more than one dimension: images, and float tensors such as windows of a signal."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eddl.data.dataset import Entries, compact
from eddl.data.schema import PIXELS, Schema
from eddl.data.settings import DataSettings
from eddl.data.source import Purpose, Source
from eddl.data.table.blocks import spans
from eddl.data.table.cells import Notation, as_text
from eddl.data.table.labels import Distinct, read_classes, read_values, refuse_any
from eddl.data.table.names import is_unlabelled
from eddl.errors import BadInput, require

_CHANNELS = (1, 3, 4)


def read_tensors(
    values: NDArray[Any],
    labels: Mapping[str, Any],
    first_test_row: int | None,
    path: Path,
    settings: DataSettings,
    purpose: Purpose,
) -> Source:
    """`values` is overwritten. `labels` is one column under its name, or none."""
    if not (np.isfinite(values.min()) and np.isfinite(values.max())):
        entry = np.isfinite(values).reshape(len(values), -1).all(axis=1).argmin() + 1
        raise BadInput(f"Entry {entry} of {path} has a NaN or an infinity. Fill it in.")
    values, notes = _as_images(values, settings, purpose.like)
    require(labels or purpose.label != "needed", f"{path} has no labels. Save them as y.")
    is_regression = purpose.like.is_regression if purpose.like else settings.is_regression
    name, read = "", Distinct((), np.zeros(len(values), np.int32), [])
    if labels and purpose.label != "unused":
        [(name, own)] = labels.items()
        cells = pd.Series(own, range(1, len(own) + 1), object, name)
        refuse_any(cells[[is_unlabelled(as_text(cell)) for cell in cells]], "is missing", path)
        if is_regression:
            read = read_values(cells, path, Notation())
        else:
            read = read_classes(cells, path, not purpose.partial, purpose)
    scale, codes = 1.0 if is_regression else None, read.codes
    schema = Schema(values.shape[1:], (), name, read.names, target_scale=scale)
    features, cut = compact(values), first_test_row and first_test_row - 1
    test = Entries(features[cut:], codes[cut:]) if cut else None
    return Source(schema, Entries(features[:cut], codes[:cut]), test, (*notes, *read.notes))


def channels_first(images: NDArray[Any]) -> NDArray[Any]:
    """In the same memory."""
    count, height, width, channels = images.shape
    turned = images.reshape(count, channels, height, width)
    for span in spans(count, height * width * channels):
        turned[span] = images[span].transpose(0, 3, 1, 2).copy()
    return turned


def _as_images(
    values: NDArray[Any], settings: DataSettings, like: Schema | None
) -> tuple[NDArray[Any], list[str]]:
    """Values that could be pixels get their channels first, and run from 0 to 255."""
    could_be_pixels = values.ndim < 5 and values.min() >= 0 and values.max() <= 255
    if values.shape[1:] != like.shape if like else could_be_pixels and settings.scaling != "none":
        values = values[:, None] if values.ndim == 3 else values
        if values.ndim == 4 and values.shape[3] in _CHANNELS and values.shape[3] < values.shape[1]:
            values = channels_first(values)
    are_wanted = (
        like.scale in ((), PIXELS) and not like.tokens if like else settings.scaling != "none"
    )
    if (
        are_wanted
        and could_be_pixels
        and values.ndim == 4
        and values.dtype.kind in "bf"
        and values.max() <= 1
    ):
        note = "The pixels are from 0 to 1, so they were multiplied by 255."
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
        values *= 255
        return values.round(3, out=values), [note]
    return values, []
