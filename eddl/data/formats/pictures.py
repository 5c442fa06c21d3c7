"""Read image files: one, a folder of them, or a folder for each class as torchvision has it."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from eddl.data.formats.tensors import channels_first, read_tensors
from eddl.data.settings import DataSettings
from eddl.data.source import Purpose, Source, require_within
from eddl.errors import listed, require

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_SPLITS = [
    re.compile(rf"(?i)(.*[ _-])?{word}([ _-]?(set|data|images))?")
    for word in ("train(ing)?", "test(ing)?", "val(id(ation)?)?")
]
_LARGEST_SIDE = 224  # to which images of unequal sizes are brought
_DAMAGE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)


def read_pictures(
    files: list[Path], path: Path, settings: DataSettings, purpose: Purpose
) -> Source:
    places = {file: file.relative_to(path.parent if file == path else path).parts for file in files}
    splits, notes = _splits({parts[0] for parts in places.values() if len(parts) > 2}), list[str]()
    if splits:
        files = [file for split in splits for file in files if places[file][0] == split]
        if others := sorted({parts[0] for parts in places.values()} - {*splits}):
            notes.append(
                f"Left out, as neither the training nor the test folder: {listed(others)}."
            )
    channels, height, width = shape = _shape(files, settings, purpose)
    require_within(
        len(files) * channels * height * width,
        purpose.most_cells,
        "pixels at this data.image_size",
        path,
    )
    pixels, read, resized = (
        np.zeros((len(files), height, width, channels), np.uint8),
        list[Path](),
        0,
    )
    for file in files:
        with suppress(*_DAMAGE), Image.open(file) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I;16"):  # converting would clip it
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            scaled = image.convert(_MODES[channels]).resize((width, height))
            pixels[len(read)] = np.asarray(scaled).reshape(height, width, channels)
            resized += image.size != scaled.size
            read.append(file)
    damaged = ["/".join(places[file]) for file in sorted({*files} - {*read})]
    require(read, f"No image of {path} can be read: {listed(damaged)}. Copy them again.")
    if damaged:
        notes.append(f"Left out {len(damaged):,} damaged images: {listed(damaged)}.")
    if resized:
        notes.append(f"Resized {resized:,} images to {width}×{height}.")
    folders = [places[file][len(splits[:1]) : -1] for file in read]
    require(
        all(folders) or purpose.label != "needed",
        f"Nothing says which class some images of {path} are of. Put each in its class's folder.",
    )
    labels = {"label": [each[0] for each in folders]} if all(folders) else {}
    trained = sum(places[file][0] in splits[:1] for file in read)
    first_test_row = trained + 1 if splits and 0 < trained < len(read) else None
    images = channels_first(pixels[: len(read)])
    source = read_tensors(
        images, labels, first_test_row, path, replace(settings, scaling="none"), purpose
    )
    assert source.schema.shape == shape
    ids = {"file": ["/".join(places[file]) for file in read]}
    return replace(source, ids=ids, notes=(*notes, *source.notes))


def _splits(folders: set[str]) -> list[str]:
    """Those for training and for testing, among the folders that hold others."""
    found = (sorted(filter(pattern.fullmatch, folders)) for pattern in _SPLITS)
    splits = [names[0] for names in found if names][:2]
    return splits if splits[1:] or {*splits} == folders else []


def _shape(files: list[Path], settings: DataSettings, purpose: Purpose) -> tuple[int, ...]:
    if like := purpose.like:
        is_image = len(like.shape) == 3 and like.shape[0] in _MODES
        require(is_image, f"{files[0]} is an image, but entries of shape {like.shape} are needed.")
        return like.shape
    sizes, is_grey = Counter[tuple[int, int]](), True
    for file in files:
        with suppress(*_DAMAGE), Image.open(file) as image:
            sizes[image.size] += 1
            is_grey &= Image.getmodebase(image.mode) == "L"
    width, height = max(sizes, key=sizes.__getitem__, default=(1, 1))
    shrink = min(1, _LARGEST_SIDE / max(width, height)) if len(sizes) > 1 else 1
    sides = (settings.image_size or max(1, round(side * shrink)) for side in (height, width))
    return 1 if is_grey else 3, *sides
