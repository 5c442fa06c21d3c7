"""EDDL's HDF5 files, which name their kind and their format's version."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from eddl.errors import BadInput, require
from eddl.record.files import FORMAT_VERSION, require_known_version, write_atomically


@contextmanager
def new_hdf5(path: Path, kind: str) -> Iterator[h5py.File]:
    """The file is built in memory: HDF5 does not recover from a full disk or a kill."""
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file.attrs.update(format=f"eddl-{kind}", format_version=FORMAT_VERSION)
        yield file
    write_atomically(path, image.getbuffer())


@contextmanager
def open_hdf5(
    path: Path,
    kind: str,
    content: bytes | None = None,
    remedy: str = "Restore it, or start anew with another out.",
) -> Iterator[h5py.File]:
    try:
        with h5py.File(
            path if content is None else io.BytesIO(content), "r", locking=False
        ) as file:
            require(file.attrs.get("format") == f"eddl-{kind}", f"{path} is not an EDDL {kind}.")
            require_known_version(path, file.attrs["format_version"])
            yield file
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise BadInput(f"{path} is missing, truncated or damaged. {remedy}") from error
