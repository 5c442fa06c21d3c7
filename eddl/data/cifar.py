"""Read CIFAR-10's binary version: an archive, its unpacked folder, or one batch."""

import re
import tarfile
from pathlib import Path, PurePosixPath

import numpy as np

from eddl.data.entries import Entries
from eddl.data.files import chunks, damaged, open_bytes, read_whole
from eddl.data.limits import require_unpackable
from eddl.data.schema import Schema
from eddl.data.source import Source
from eddl.errors import require

CLASSES = (
    "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck",
)  # fmt: skip
SHAPE = (3, 32, 32)
_RECORD_BYTES = 1 + 3 * 32 * 32  # the label, then the red, green and blue planes
_BATCH_NAME = re.compile(r"(data_batch_\d+|test_batch)\.bin(\.gz)?")
_TRAINING_BATCHES = 5


def is_archive(start: bytes) -> bool:
    return start[257:262] == b"ustar"


def is_batch(path: Path) -> bool:
    """A batch has no signature, so only its name tells."""
    return _BATCH_NAME.fullmatch(path.name) is not None


def read_archive(path: Path) -> Source:
    """Read the batches straight from the archive. Nothing is extracted to disk."""
    batches = {}
    with open_bytes(path) as stream:
        try:
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                for member in archive:
                    require_unpackable(member.offset_data + member.size, path)
                    name = PurePosixPath(member.name).name
                    if member.isfile() and is_batch(Path(name)):
                        content = archive.extractfile(member)
                        assert content is not None
                        batches[name] = _batch(content.read(), path / name)
        except tarfile.TarError as error:
            raise damaged(path, str(error)) from error
        for _ in chunks(stream, path):  # gzip checks its checksum only at the very end
            pass
    require(
        batches,
        f"{path} holds no data_batch_1.bin. For CIFAR-10, use the binary version, not the Python "
        "one. Unpack any other archive first.",
    )
    return _join(batches)


def read_batches(files: list[Path]) -> Source:
    return _join({path.name.removesuffix(".gz"): _batch(read_whole(path), path) for path in files})


def _batch(content: bytes | bytearray, path: Path) -> Entries:
    if not content or len(content) % _RECORD_BYTES:
        raise damaged(path, f"its {len(content):,} bytes are not a whole number of images")
    records = np.frombuffer(content, np.uint8).reshape(-1, _RECORD_BYTES)
    if records[:, 0].max() >= len(CLASSES):
        raise damaged(path, f"it has the label {records[:, 0].max()}, and CIFAR-10's end at 9")
    return Entries(records[:, 1:].reshape(-1, *SHAPE), records[:, 0].astype(np.int32))


def _join(batches: dict[str, Entries]) -> Source:
    test = batches.pop("test_batch.bin", None) if len(batches) > 1 else None
    parts = [batches[name] for name in sorted(batches)]
    notes = []
    if len(parts) < _TRAINING_BATCHES:
        notes.append(f"Found {len(parts)} of CIFAR-10's {_TRAINING_BATCHES} training batches.")
    schema = Schema(SHAPE, (), "label", CLASSES)
    return Source(schema, _stack(parts), _stack([test]) if test else None, tuple(notes))


def _stack(parts: list[Entries]) -> Entries:
    features = np.concatenate([part.features for part in parts])
    return Entries(features, np.concatenate([part.labels for part in parts]))
