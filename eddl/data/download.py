"""Download a file once into the cache."""

import hashlib
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from eddl.errors import EddlError

TIMEOUT_SECONDS = 15.0
_CHUNK_BYTES = 1 << 16


@dataclass(frozen=True)
class Remote:
    """A published file."""

    name: str
    urls: tuple[str, ...]  # mirrors, tried in order
    algorithm: str
    checksum: str

    def matches(self, path: Path) -> bool:
        digest = hashlib.new(self.algorithm, usedforsecurity=False)
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: digest).hexdigest() == self.checksum


class NotAtHand(EddlError):
    """A named set is neither in the cache nor to be had."""


class _Unavailable(Exception):
    """This mirror failed, but another may work. A failure of the local disk is an OSError."""


def cache_folder() -> Path:
    if chosen := os.environ.get("EDDL_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "eddl"


def fetch(remote: Remote, folder: Path) -> Path:
    """The file in `folder`, downloaded unless a sound copy is there."""
    target = folder / remote.name
    # Runs that share a cache each write their own file, and none sees half of another's.
    partial = folder / f".{remote.name}.{uuid.uuid4().hex}"
    failures = []
    try:
        if target.is_file() and remote.matches(target):
            return target
        folder.mkdir(parents=True, exist_ok=True)
        for url in remote.urls:
            try:
                with partial.open("wb") as file:
                    file.writelines(_chunks(url, remote.name))
                if not remote.matches(partial):
                    raise _Unavailable("the checksum is wrong")
                return partial.replace(target)
            except _Unavailable as failure:
                failures.append(f"{url}: {failure}")
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise NotAtHand(
            f"Cannot store {remote.name} in {folder}: {error.strerror}. Set EDDL_CACHE to a "
            "writable folder with room, or set data.path to a copy of the data."
        ) from error
    raise NotAtHand(
        f"Cannot download {remote.name} ({'; '.join(failures)}). If this machine is offline, "
        "download the data elsewhere and set data.path to the copy."
    )


def _chunks(url: str, name: str) -> Iterator[bytes]:
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            total, done = response.length, 0
            with _progress(name, total) as report:
                while chunk := response.read(_CHUNK_BYTES):
                    yield chunk
                    done += len(chunk)
                    report(done)
            if total and done < total:
                raise _Unavailable(f"the connection closed after {done:,} of {total:,} bytes")
    except (OSError, HTTPException) as error:
        raise _Unavailable(getattr(error, "reason", error)) from error


@contextmanager
def _progress(name: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and elsewhere a line for each quarter."""
    title = f"Downloading {name}"
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import DownloadColumn, Progress

        columns = (*Progress.get_default_columns(), DownloadColumn())
        with Progress(*columns, console=Console(stderr=True)) as bar:
            task = bar.add_task(title, total=total)
            yield lambda done: bar.update(task, completed=done)
        return

    shown = 0

    def report(done: int) -> None:
        nonlocal shown
        if total and 4 * done // total > shown:
            shown = 4 * done // total
            print(f"{title}: {25 * shown}% of {total / 1e6:.1f} MB", file=sys.stderr, flush=True)

    print(title, file=sys.stderr, flush=True)
    yield report
