"""Each node turns its own speaker's recordings into spectrograms. None of them leaves it.

The files are named as in the Free Spoken Digit Dataset, whose test split is N from 0 to 4.
"""

import io
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.io import wavfile

from eddl import BadInput

NAME = re.compile(r"(?P<digit>[^._][^_]*)_(?P<speaker>.+)_(?P<take>\d+)\.wav", re.IGNORECASE)
TEST_TAKES = 5
FRAMES, FRAME_SECONDS = 24, 0.032
BAND_EDGES_HZ = 700 * (np.geomspace(1.1, 1 + 4000 / 700, 21) - 1)  # even on the mel scale

Split = tuple[NDArray[np.float32], list[str]]


def load(path: str, rank: int, workers: int) -> tuple[Split, Split]:
    """A node that has several speakers' files takes its share of the speakers."""
    files = sorted(recordings(Path(path)), key=lambda file: file[0].string)
    speakers = sorted({name["speaker"] for name, _ in files})
    own = speakers[rank - 1 :: workers] if speakers[1:] and workers > 1 else speakers
    if not own:
        raise BadInput(
            f"{path} has {len(speakers)} speakers for {workers} workers. Give each worker one, in "
            "files named DIGIT_SPEAKER_N.wav."
        )

    def split(is_test: bool) -> Split:
        chosen = [
            (spectrogram(name.string, content), name["digit"])
            for name, content in files
            if name["speaker"] in own and (int(name["take"]) < TEST_TAKES) == is_test
        ]
        return np.array([each for each, _ in chosen]), [digit for _, digit in chosen]

    return split(is_test=False), split(is_test=True)


def recordings(path: Path) -> Iterator[tuple[re.Match[str], bytes]]:
    if path.is_dir():
        for file in path.rglob("*"):
            if name := NAME.fullmatch(file.name):
                yield name, file.read_bytes()
        return
    with tarfile.open(path) as archive:
        for member in archive:
            name = NAME.fullmatch(Path(member.name).name)
            if name and member.isfile() and (content := archive.extractfile(member)):
                yield name, content.read()


def spectrogram(name: str, content: bytes) -> NDArray[np.float32]:
    """The log power in each band, at moments spread evenly over the word."""
    try:
        rate, stored = wavfile.read(io.BytesIO(content))
        sound: Any = stored.reshape(len(stored), -1).mean(axis=1)
    except Exception as error:
        raise BadInput(f"{name} is not a whole WAV file ({error}). Remove it.") from error
    sound -= sound.mean()
    sound /= np.abs(sound).max() or 1
    loud, size = (
        np.flatnonzero(np.abs(sound) >= 0.05 * np.abs(sound).max()),
        round(rate * FRAME_SECONDS),
    )
    word = np.pad(sound, size)[loud[0] : loud[-1] + 2 * size]
    starts = np.linspace(0, len(word) - size, FRAMES).astype(int)
    power = np.abs(np.fft.rfft(word[starts[:, None] + np.arange(size)] * np.hanning(size))) ** 2
    edges = np.searchsorted(np.fft.rfftfreq(size, 1 / rate), BAND_EDGES_HZ)
    bands = np.add.reduceat(power[:, : edges[-1]], edges[:-1], axis=1) / size**2
    return np.asarray(np.log(bands + 1e-9), np.float32)
