"""From an array of images to entries."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.data.entries import Entries, compact
from eddl.data.purpose import Purpose
from eddl.data.schema import Schema
from eddl.data.source import Source
from eddl.data.table.labels import Labels, is_unlabelled
from eddl.errors import require

_CHANNELS = (1, 3, 4)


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
