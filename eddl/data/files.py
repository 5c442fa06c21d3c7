"""Open a file as plain bytes, whether or not it is compressed."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, cast

from eddl.data.limits import require_unpackable
from eddl.errors import BadInput, require

_TABLE_SUFFIXES = {".csv", ".tsv", ".gz"}
_OTHER_SUFFIXES = {".arff", ".jsonl", ".libsvm"}
_CHUNK_BYTES = 1 << 20


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Unpack gzip, or a zip's one table. A failure to read, now or later, becomes BadInput."""
    try:
        with ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(path.open("rb"))
            if _starts_with(stream, b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(_only_table(archive, path))
            if _starts_with(stream, b"\x1f\x8b"):
                stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream)))
            yield stream
    except (
        EOFError,
        gzip.BadGzipFile,
        zipfile.BadZipFile,
        zlib.error,
        NotImplementedError,
    ) as error:
        raise damaged(path, str(error)) from error
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def head(path: Path, size: int = 4096) -> bytes:
    """The first bytes of the unpacked file."""
    with open_bytes(path) as stream:
        return stream.read(size)


def require_bounded(path: Path) -> None:
    """Unpacking is many times faster than parsing, so a file past a limit is refused sooner."""
    require_unpackable(path.stat().st_size, path)
    with open_bytes(path) as stream:
        if not isinstance(stream, io.BufferedReader):
            for _ in chunks(stream, path):
                pass


def chunks(stream: IO[bytes], path: Path) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_CHUNK_BYTES):
        require_unpackable(size := size + len(chunk), path)
        yield chunk


def read_whole(path: Path) -> bytearray:
    content = bytearray()
    with open_bytes(path) as stream:
        for chunk in chunks(stream, path):
            content += chunk
    return content


def damaged(path: Path, detail: str) -> BadInput:
    return BadInput(f"{path} is truncated or damaged ({detail}). Copy or download it again.")


def visible_files(folder: Path, pattern: str = "*") -> list[Path]:
    """Files in name order, without the hidden ones that desktops leave behind."""
    return sorted(p for p in folder.glob(pattern) if p.is_file() and not p.name.startswith("."))


def _starts_with(stream: IO[bytes], magic: bytes) -> bool:
    return cast(io.BufferedReader, stream).peek(len(magic)).startswith(magic)


def _only_table(archive: zipfile.ZipFile, path: Path) -> IO[bytes]:
    names = [
        member.filename
        for member in archive.infolist()
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    ]
    require(
        not {"[Content_Types].xml", "content.xml"}.intersection(names),
        f"{path} is a workbook or a document. Save the table as CSV.",
    )
    tables = [name for name in names if PurePosixPath(name).suffix.lower() in _TABLE_SUFFIXES]
    tables = tables or [n for n in names if PurePosixPath(n).suffix in _OTHER_SUFFIXES] or names
    require(
        len(tables) == 1,
        f"{path} holds {len(names)} files, not one table. Unzip it and name the one to read.",
    )
    try:
        return archive.open(tables[0])
    except RuntimeError as error:
        raise BadInput(
            f"{path} has a password or an unusual compression. Unzip it first."
        ) from error
