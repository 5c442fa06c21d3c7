"""From bytes to lines of text."""

import codecs
import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from eddl.data.files import damaged, head, open_bytes
from eddl.data.limits import MOST_LINE_BYTES, require_within
from eddl.data.source import Source

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",  # first, since it starts like UTF-16's
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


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
