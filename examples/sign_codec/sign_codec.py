"""One bit for each value, and one scale for each run of them (Karimireddy et al., 2019)."""

import numpy as np

from eddl.plugins import Codec, Frame, Vector


class SignCodec(Codec):
    """A codec that sends signs, and the mean magnitude of every `run` values."""

    def __init__(self, size: int, run: int = 512) -> None:
        self.size, self.run = size, run
        self.starts = np.arange(0, size, run)

    def encode(self, values: Vector, budget: int) -> bytes:
        lengths = np.diff(self.starts, append=self.size)
        scales = np.add.reduceat(np.abs(values), self.starts) / lengths
        return scales.astype("<f4").tobytes() + np.packbits(values < 0).tobytes()

    def decode(self, patch: Frame) -> Vector:
        scales = np.frombuffer(patch, "<f4", len(self.starts))
        negative = np.unpackbits(patch[scales.nbytes :], count=self.size)
        magnitudes = np.repeat(scales, self.run)[: self.size]
        return np.where(negative, -magnitudes, magnitudes)
