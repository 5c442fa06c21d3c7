"""The public data sets that EDDL knows by name, and downloading them once into the cache."""

import hashlib
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from eddl.data.source import Source
from eddl.errors import EddlError, require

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

    def is_in(self, folder: Path) -> bool:
        """Whether the folder has a sound copy."""
        return (folder / self.name).is_file() and self.matches(folder / self.name)


class NotAtHand(EddlError):
    """The failure to get a named set, from the cache or by downloading it."""


class _Unavailable(Exception):
    """The failure of one mirror, after which another may work. A disk's failure is an OSError."""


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
        if remote.is_in(folder):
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


@dataclass(frozen=True)
class NamedSet:
    """A public data set that `data=NAME` downloads, and what its files must hold."""

    files: tuple[Remote, ...]
    shape: tuple[int, ...] | None = None  # of an image; None for a table
    classes: tuple[str, ...] = ()  # names for the labels 0, 1, 2 and so on
    label: str = "label"
    benign: str | None = None

    def download(self, name: str) -> Path:
        """The cached file, or the folder if there are several."""
        paths = [fetch(remote, cache_folder() / name) for remote in self.files]
        return paths[0] if len(paths) == 1 else paths[0].parent

    def adopt(self, source: Source, name: str, path: Path) -> Source:
        """Check that the files are of this set's kind, and name their classes."""
        schema = source.schema
        names = {str(label): known for label, known in enumerate(self.classes)}
        require(
            (None if schema.feature_names else schema.shape) == self.shape
            and schema.label == self.label
            and (not names or set(schema.classes) <= set(names)),
            f"{path} does not hold {name}. Check data.path, or read it with data=file.",
        )
        classes = tuple(names.get(label, label) for label in schema.classes)
        return replace(source, schema=replace(schema, classes=classes))


def _idx_files(mirrors: list[str], md5s: list[str]) -> tuple[Remote, ...]:
    names = [
        f"{split}-{kind}-ubyte.gz"
        for split in ("train", "t10k")
        for kind in ("images-idx3", "labels-idx1")
    ]
    return tuple(
        Remote(name, tuple(mirror + name for mirror in mirrors), "md5", md5)
        for name, md5 in zip(names, md5s, strict=True)
    )


NAMED_SETS = {
    "mnist": NamedSet(
        _idx_files(
            # The original home no longer serves the files.
            [
                "https://ossci-datasets.s3.amazonaws.com/mnist/",
                "https://storage.googleapis.com/cvdf-datasets/mnist/",
            ],
            [
                "f68b3c2dcbeaaa9fbdd348bbdeb94873",
                "d53e105ee54ea40749a09fcbcd1e9432",
                "9fb629c4189551a2d022fa330f9573f3",
                "ec29112dd5afa0611ce80d1b7f02629c",
            ],
        ),
        shape=(1, 28, 28),
    ),
    "fashion_mnist": NamedSet(
        _idx_files(
            [
                "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
                "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
            ],
            [
                "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
                "25c81989df183df01b3e8a0aad5dffbe",
                "bef4ecab320f06d8554ea6380940ec79",
                "bb300cfdad3c16e7a12a480ee83cd310",
            ],
        ),
        shape=(1, 28, 28),
        classes=(
            "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
            "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
        ),
    ),
    "cifar10": NamedSet(
        (
            Remote(
                "cifar-10-binary.tar.gz",
                ("https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",),
                "sha256",
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
            ),
        ),
        shape=(3, 32, 32),
    ),
    "naticusdroid": NamedSet(
        (
            Remote(
                "naticusdroid.zip",
                (
                    "https://archive.ics.uci.edu/static/public/722/"
                    "naticusdroid+android+permissions+dataset.zip",
                ),
                "sha256",
                "8d1a47a3a307bf68c3b0a51d58e146eddef941b4e403aeafce03a61fe96cbc82",
            ),
        ),
        label="Result",
        benign="0",
    ),
}  # fmt: skip


def is_at_hand(name: str) -> bool:
    """Whether this data needs no download."""
    files = NAMED_SETS[name].files if name in NAMED_SETS else ()
    return all((cache_folder() / name / remote.name).is_file() for remote in files)
