"""EDDL's HDF5 files, which name their kind and their format's version."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from eddl.errors import BadInput, require
from eddl.record.files import replacing, require_known_version

VERSIONS = {"model": 1, "run": 1, "checkpoint": 2}
SIGNATURE = b"\x89HDF\r\n\x1a\n"


@contextmanager
def new_hdf5(path: Path, kind: str) -> Iterator[h5py.File]:
    with replacing(path) as draft, h5py.File(draft, "w") as file:
        file.attrs.update(format=f"eddl-{kind}", format_version=VERSIONS[kind])
        yield file


@contextmanager
def open_hdf5(
    path: Path,
    kind: str,
    content: bytes | None = None,
    remedy: str = "Restore it, or start anew with another out.",
) -> Iterator[h5py.File]:
    try:
        with path.open("rb") if content is None else io.BytesIO(content) as stream:
            require(
                SIGNATURE.startswith(stream.read(len(SIGNATURE))),
                f"{path} is not an EDDL {kind}, which is an HDF5 file. EDDL reads no PyTorch, "
                f"ONNX or other format in its place. {remedy}",
            )
        with h5py.File(
            path if content is None else io.BytesIO(content), "r", locking=False
        ) as file:
            require(file.attrs.get("format") == f"eddl-{kind}", f"{path} is not an EDDL {kind}.")
            require_known_version(path, file.attrs["format_version"], VERSIONS[kind])
            yield file
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise BadInput(f"{path} is missing, truncated or damaged. {remedy}") from error
