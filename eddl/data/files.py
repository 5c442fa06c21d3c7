"""Open a file as plain bytes, whether or not it is compressed, and as text."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any

from eddl.data.source import MOST_LINE_BYTES, require_unpackable, require_within
from eddl.errors import BadInput, listed, require

DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_TABLE_SUFFIXES = {".csv", ".tsv", ".gz"}, {".arff", ".jsonl", ".libsvm"}
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 latin-1"


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Unpack it, or a zip's one table. A failure to read, now or later, becomes BadInput."""
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(path.open("rb"))
            if stream.peek(4).startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(_only_table(archive, path)))
            for magic, unpack in _UNPACKERS.items():
                if stream.peek(len(magic)).startswith(magic):
                    stream = stack.enter_context(unpack(stream))
            yield stream
    except DAMAGE as error:
        if cause := getattr(error, "strerror", None):
            raise BadInput(f"Cannot read {path}: {cause}. Check the path.") from error
        raise damaged(path, str(error)) from error


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    try:
        with open_bytes(path) as stream:
            yield io.TextIOWrapper(stream, encoding)
    except UnicodeError as error:
        raise BadInput(
            f"{path} is not all {encoding}. Set data.encoding, or save it as UTF-8."
        ) from error


def encoding_of(path: Path) -> str:
    """It unpacks the whole file, so one that is past a limit is refused before it is parsed."""
    import chardet

    with open_bytes(path) as stream:
        telling = max(chunks(stream, path), key=lambda chunk: not chunk.isascii(), default=b"")
    found = chardet.detect(telling, max_bytes=1 << 20, include_encodings=_ENCODINGS.split())
    return found["encoding"] or "utf-8"


def lines(path: Path, encoding: str) -> Iterator[str]:
    with open_text(path, encoding) as text:
        while line := text.readline(MOST_LINE_BYTES + 1):
            if len(line) > MOST_LINE_BYTES:
                require_within(len(line), MOST_LINE_BYTES, "characters in a line", path)
                line += "" if line.endswith("\n") else text.readline()
            yield line


def head(path: Path, size: int = 4096) -> bytes:
    """The first bytes of the unpacked file."""
    with open_bytes(path) as stream:
        return stream.read(size)


def chunks(stream: IO[bytes], path: Path) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(1 << 20):
        require_unpackable(size := size + len(chunk), path)
        yield chunk


def damaged(path: Path, detail: str) -> BadInput:
    return BadInput(f"{path} is truncated or damaged ({detail}). Copy or download it again.")


def visible_files(folder: Path, pattern: str = "*") -> list[Path]:
    """Files in name order, without the hidden ones that desktops leave behind."""
    return sorted(p for p in folder.glob(pattern) if p.is_file() and not p.name.startswith("."))


def _only_table(archive: zipfile.ZipFile, path: Path) -> str:
    files = [PurePosixPath(each.filename) for each in archive.infolist() if not each.is_dir()]
    files = [file for file in files if not file.name.startswith(".")]
    is_document = {"[Content_Types].xml", "content.xml"} & {*map(str, files)}
    require(not is_document, f"{path} is a document. Save the table as CSV or xlsx.")
    likely = ([file for file in files if file.suffix.lower() in kind] for kind in _TABLE_SUFFIXES)
    tables = next(filter(None, likely), files)
    require(len(tables) == 1, f"{path} holds {len(files)} files, not one table. Unzip it first.")
    return str(tables[0])


def zip_members(path: Path) -> list[str]:
    """None if it is no zip, or a damaged one, which opening it will say."""
    with suppress(*DAMAGE, ValueError), path.open("rb") as file:
        return zipfile.ZipFile(file).namelist() if file.peek(2).startswith(b"PK") else []
    return []


def own_datasets(file: Any, path: Path) -> dict[str, Any]:
    """Those of an HDF5 file. A link is not followed, and one that lives elsewhere is refused."""
    items: dict[str, Any] = {}
    file.visititems(items.__setitem__)
    found = {name: item for name, item in items.items() if hasattr(item, "is_virtual")}
    outside = [name for name, each in found.items() if each.external or each.is_virtual]
    require(not outside, f"{path} keeps {listed(outside)} in other files. Save it as one file.")
    # A dataset that was never written takes no space, whatever its shape.
    require_unpackable(sum((each.size or 0) * each.dtype.itemsize for each in found.values()), path)
    return found
