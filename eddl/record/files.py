"""Versioned files that are either whole or absent, and files that only grow."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from eddl.errors import EddlError, require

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


class _Draft(io.FileIO):
    """A file that keeps a failed write to itself, since HDF5 cannot recover from one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        whole = rest = memoryview(data).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(whole)


@contextmanager
def replacing(path: Path) -> Iterator[io.FileIO]:
    """A new file, which takes the place of `path` once it is whole and on the disk."""
    aside = path.with_name(f".{path.name}.part")
    with writing(path):
        try:
            with _Draft(aside, "w+") as file:
                try:
                    yield file
                finally:
                    if file.failure:
                        raise file.failure
                os.fsync(file.fileno())
            aside.replace(path)
        finally:
            aside.unlink(missing_ok=True)
    sync_folder(path.parent)


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    with replacing(path) as file:
        file.write(content)


def write_at(path: Path, offset: int, content: bytes, sync: bool = False) -> None:
    """Keep the file's first `offset` bytes, and replace any others."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.truncate(offset)
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())


def sync_folder(path: Path) -> None:
    with suppress(OSError):  # some file systems cannot
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def require_known_version(path: Path, version: int, newest: int = FORMAT_VERSION) -> None:
    require(
        version <= newest,
        f"{path} has format version {version}, from a newer EDDL. Upgrade EDDL to open it.",
    )
