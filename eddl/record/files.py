"""Versioned files that are either whole or absent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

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


def require_known_version(path: Path, version: int) -> None:
    require(
        version <= FORMAT_VERSION,
        f"{path} has format version {version}, from a newer EDDL. Upgrade EDDL to open it.",
    )
