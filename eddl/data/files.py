"""Open a file as plain bytes, whether or not it is compressed, and as lines of text."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO, cast

from eddl.data.source import MOST_LINE_BYTES, Source, require_unpackable, require_within
from eddl.errors import BadInput, require

_TABLE_SUFFIXES = {".csv", ".tsv", ".gz"}
_OTHER_SUFFIXES = {".arff", ".jsonl", ".libsvm"}
_CHUNK_BYTES = 1 << 20

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",  # first, since it starts like UTF-16's
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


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


def encodings(start: bytes) -> list[str]:
    """The encodings to try, in order, on a file that starts so."""
    for bom, encoding in _BOMS.items():
        if start.startswith(bom):
            return [encoding]
    for encoding, high_bytes in [("utf-16-le", start[1::2]), ("utf-16-be", start[::2])]:
        if high_bytes.count(0) > 0.9 * len(high_bytes):
            return [encoding]
    return ["utf-8-sig", "cp1252", "latin-1"]


def decoded(path: Path, read: Callable[[IO[bytes], str], Source]) -> Source:
    """What `read` makes of the file, in the first encoding that fits all of it."""
    for attempt, encoding in enumerate(encodings(head(path))):
        try:
            with open_bytes(path) as stream:
                source = read(stream, encoding)
        except UnicodeError:
            continue
        guessed = [f"The file is not UTF-8, so it was read as {encoding}."] if attempt else []
        return replace(source, notes=(*guessed, *source.notes))
    raise damaged(path, f"it is not valid {encoding}")


def lines(stream: IO[bytes], encoding: str, path: Path) -> Iterator[str]:
    text = io.TextIOWrapper(stream, encoding, newline=None)
    while line := text.readline(MOST_LINE_BYTES + 1):
        if len(line) > MOST_LINE_BYTES:
            require_within(len(line), MOST_LINE_BYTES, "characters in a line", path)
            line += "" if line.endswith("\n") else text.readline()
        yield line
