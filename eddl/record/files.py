"""Versioned files that are either whole or absent."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py

from eddl.errors import BadInput, EddlError, require

FORMAT_VERSION = 1


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EddlError(
            f"Cannot write {path}: {error.strerror}. Free some space or choose another out. "
            "What was saved before is intact."
        ) from error


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    aside = path.with_name(f".{path.name}.part")
    with writing(path):
        try:
            with aside.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            aside.replace(path)
        finally:
            aside.unlink(missing_ok=True)
    with suppress(OSError):  # some file systems cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def new_hdf5(path: Path, kind: str) -> Iterator[h5py.File]:
    """The file is built in memory: HDF5 does not recover from a full disk or a kill."""
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file.attrs.update(format=f"eddl-{kind}", format_version=FORMAT_VERSION)
        yield file
    write_atomically(path, image.getbuffer())


@contextmanager
def open_hdf5(path: Path, kind: str) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            require(file.attrs.get("format") == f"eddl-{kind}", f"{path} is not an EDDL {kind}.")
            require_known_version(path, file.attrs["format_version"])
            yield file
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise BadInput(
            f"{path} is missing, truncated or damaged. Restore it, or start anew with another out."
        ) from error


def require_known_version(path: Path, version: int) -> None:
    require(
        version <= FORMAT_VERSION,
        f"{path} has format version {version}, from a newer EDDL. Upgrade EDDL to open it.",
    )
