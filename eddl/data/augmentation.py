"""Random flips and shifts of a batch of images."""

from __future__ import annotations  # so that workers never load numpy.random

import numpy as np
from numpy.typing import NDArray


def augmented(
    images: NDArray[np.float32], flip: bool, shift: int, random: np.random.Generator
) -> NDArray[np.float32]:
    """Half are mirrored, and each moves by up to `shift` pixels each way. Zeros fill the edges."""
    rows, _, height, width = images.shape
    if flip:
        mirrored = random.random(rows) < 0.5
        images[mirrored] = images[mirrored, :, :, ::-1]
    if not shift:
        return images
    padded = np.pad(images, [(0, 0), (0, 0), (shift, shift), (shift, shift)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (height, width), axis=(2, 3))
    tops, lefts = random.integers(2 * shift + 1, size=(2, rows))
    return windows[np.arange(rows), :, tops, lefts]
