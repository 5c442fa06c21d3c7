"""Read the binary formats of the image benchmarks.

IDX is that of MNIST and Fashion-MNIST. CIFAR-10 comes as an archive, its folder, or one batch.
"""

import math
import re
import struct
import tarfile
from difflib import SequenceMatcher
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from eddl.data.dataset import Entries
from eddl.data.files import chunks, damaged, head, open_bytes, visible_files
from eddl.data.schema import Schema
from eddl.data.source import Source, require_unpackable
from eddl.errors import BadInput, require

# Two zeros, the element type (8 is an unsigned byte) and the number of dimensions.
_IMAGES, _LABELS = b"\0\0\x08\x03", b"\0\0\x08\x01"
_SPLIT_WORD = re.compile("train|t10k|test", re.IGNORECASE)

CLASSES = (
    "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck",
)  # fmt: skip
SHAPE = (3, 32, 32)
_RECORD_BYTES = 1 + 3 * 32 * 32  # the label, then the red, green and blue planes
_BATCH_NAME = re.compile(r"(data_batch_\d+|test_batch)\.bin(\.gz)?")
_TRAINING_BATCHES = 5


def is_idx(start: bytes) -> bool:
    return start.startswith((_IMAGES, _LABELS))


def idx_files(files: list[Path]) -> list[Path]:
    """The IDX files among these. One that is there both gzipped and not counts once."""
    return list({_name(path): path for path in files if _magic(path)}.values())


def siblings(path: Path) -> list[Path]:
    """An IDX file, its labels or images, and the official test split if it is the training one."""
    files = idx_files([*visible_files(path.parent), path])
    chosen = [path]
    if not _is_test(path):
        chosen += [p for p in files if _is_test(p) and _unsplit(p) == _unsplit(path)][:1]
    other = _LABELS if _magic(path) == _IMAGES else _IMAGES
    return chosen + [_partner(p, other, files) for p in chosen]


def read_idx(files: list[Path]) -> Source:
    """Pair images with labels. A pair with `t10k` or `test` in its names is the test split."""
    for path in files:
        _partner(path, _LABELS if _magic(path) == _IMAGES else _IMAGES, files)
    images = sorted((path for path in files if _magic(path) == _IMAGES), key=_is_test)
    require(
        len(set(map(_is_test, images))) == len(images),
        f"{images[0].parent} holds several sets of images ({', '.join(p.name for p in images)}). "
        "Name the file of training images instead of the folder.",
    )
    parts = [_pair(path, _partner(path, _LABELS, files)) for path in images]
    shape = parts[0].features.shape[1:]
    require(
        parts[-1].features.shape[1:] == shape,
        f"The images in {images[0]} and {images[-1].name} differ in size. Use files of one set.",
    )
    values = np.unique(np.concatenate([part.labels for part in parts]))
    train, *test = (
        Entries(part.features, np.searchsorted(values, part.labels).astype(np.int32))
        for part in parts
    )
    schema = Schema(shape, (), "label", tuple(map(str, values)))
    return Source(schema, train, test[0] if test else None)


def read_unlabelled(path: Path) -> Source:
    require(_magic(path) == _IMAGES, f"{path} holds labels. Name the file of images.")
    images = _array(path)[:, None]
    return Source(
        Schema(images.shape[1:], (), "", ()), Entries(images, np.zeros(len(images), np.int32))
    )


def _pair(images_path: Path, labels_path: Path) -> Entries:
    images, labels = _array(images_path), _array(labels_path)
    require(
        len(images) == len(labels),
        f"{images_path} has {len(images):,} images, but {labels_path.name} has {len(labels):,} "
        "labels. Use files of one set.",
    )
    return Entries(images[:, None], labels.astype(np.int32))


def _array(path: Path) -> NDArray[np.uint8]:
    content = _read_whole(path)
    start = 4 + 4 * content[3]
    if len(content) < start:
        raise damaged(path, "it ends inside its header")
    shape = struct.unpack(f">{content[3]}I", content[4:start])
    expected = start + math.prod(shape)
    if len(content) != expected:
        raise damaged(path, f"it has {len(content):,} bytes, but its header says {expected:,}")
    require(all(shape), f"{path} holds no entries. Check how it was made.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def _read_whole(path: Path) -> bytearray:
    content = bytearray()
    with open_bytes(path) as stream:
        for chunk in chunks(stream, path):
            content += chunk
    return content


def _partner(path: Path, magic: bytes, files: list[Path]) -> Path:
    """The file of the other kind, in the same split, whose name is most alike."""
    candidates = [p for p in files if _is_test(p) == _is_test(path) and _magic(p) == magic]
    missing = "labels" if magic == _LABELS else "images"
    require(
        candidates,
        f"The {missing} that go with {path} are missing or damaged. Put their IDX file beside it.",
    )
    return max(candidates, key=lambda p: SequenceMatcher(None, _name(p), _name(path)).ratio())


def _magic(path: Path) -> bytes | None:
    try:
        start = head(path, 4)
    except BadInput:  # An unrelated file in the same folder is no reason to stop.
        return None
    return start if is_idx(start) else None


def _name(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").replace(".", "-")


def _unsplit(path: Path) -> str:
    return _SPLIT_WORD.sub("", _name(path))


def _is_test(path: Path) -> bool:
    return any(word != "train" for word in _SPLIT_WORD.findall(_name(path)))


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
    return _join({path.name.removesuffix(".gz"): _batch(_read_whole(path), path) for path in files})


def _batch(content: bytes | bytearray, path: Path) -> Entries:
    if not content or len(content) % _RECORD_BYTES:
        raise damaged(path, f"its {len(content):,} bytes are not a whole number of images")
    records = np.frombuffer(content, np.uint8).reshape(-1, _RECORD_BYTES)
    if records[:, 0].max() >= len(CLASSES):
        raise damaged(path, f"it has the label {records[:, 0].max()}, and CIFAR-10's end at 9")
    return Entries(records[:, 1:].reshape(-1, *SHAPE).copy(), records[:, 0].astype(np.int32))


def _join(batches: dict[str, Entries]) -> Source:
    test = batches.pop("test_batch.bin", None) if len(batches) > 1 else None
    parts = [batches[name] for name in sorted(batches)]
    notes = []
    if len(parts) < _TRAINING_BATCHES:
        notes.append(f"Found {len(parts)} of CIFAR-10's {_TRAINING_BATCHES} training batches.")
    schema = Schema(SHAPE, (), "label", CLASSES)
    return Source(schema, Entries.joined(parts), test, tuple(notes))
