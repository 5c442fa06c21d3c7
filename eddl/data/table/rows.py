"""From bytes to rows of cells: the encoding, the separator and the quoting."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

from eddl.data.table.cells import is_numeric
from eddl.errors import BadInput, require

_SNIFFED_LINES = 50
# Spaces also pad cells and part words, so they must win clearly.
_SEPARATORS = {",": 1.0, ";": 1.0, "\t": 1.0, "|": 1.0, " ": 0.5}
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",  # first, since it starts like UTF-16's
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROL = re.compile("[\0-\x08]")
_OTHER_FORMATS = {
    "a web page or XML": r"\A\s*<(!doctype|html|\?xml)",
    "JSON": r'\A\s*(\[\s*[\[{]|\{\s*")',
    "ARFF": r"^@relation\s",
    "a Git LFS pointer": r"\Aversion https://git-lfs",
}


class Row(NamedTuple):
    number: int  # from 1, counting the header and empty rows, as a spreadsheet does
    cells: list[str]


def encodings(start: bytes) -> list[str]:
    """The encodings to try, in order, on a file that starts so."""
    for bom, encoding in _BOMS.items():
        if start.startswith(bom):
            return [encoding]
    for encoding, high_bytes in [("utf-16-le", start[1::2]), ("utf-16-be", start[::2])]:
        if high_bytes.count(0) > 0.9 * len(high_bytes):
            return [encoding]
    return ["utf-8-sig", "cp1252", "latin-1"]


class Rows:
    """A file's rows that are not empty, to be iterated once."""

    def __init__(self, stream: IO[bytes], encoding: str, path: Path) -> None:
        self._path = path
        self._last_line = ""
        text = io.TextIOWrapper(stream, encoding, newline=None)
        start = list(islice(text, _SNIFFED_LINES))
        _require_table("".join(start), path)
        self.separator = _separator(start)
        self._lines = chain(start, text)

    @property
    def ends_with_newline(self) -> bool:
        return self._last_line.endswith("\n")

    def __iter__(self) -> Iterator[Row]:
        number = 0
        try:
            for number, cells in enumerate(_split(self._remembered(), self.separator), 1):
                if any(map(str.strip, cells)):
                    yield Row(number, cells)
        except csv.Error as error:
            raise BadInput(
                f"{self._path}, row {number + 1}: a quotation mark is misplaced or never closed "
                f"({error}). Mend the row, or copy the file again if it was cut short."
            ) from error

    def _remembered(self) -> Iterator[str]:
        for line in self._lines:
            self._last_line = line
            yield line


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    # Without `strict`, a stray quotation mark silently swallows the rows after it.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _separator(lines: list[str]) -> str:
    """The one that yields the most numbers. csv.Sniffer is misled by titles and decimal commas."""
    scores = {}
    for separator, weight in _SEPARATORS.items():
        rows: list[list[str]] = []
        with suppress(csv.Error):  # a cell is too long, so this is hardly the separator
            rows.extend(filter(None, csv.reader(lines, delimiter=separator)))
        if sum(len(row) > 1 for row in rows) > len(rows) / 10:
            scores[separator] = weight * sum(map(is_numeric, chain.from_iterable(rows)))
    return max(scores, key=scores.__getitem__, default=",")


def _require_table(start: str, path: Path) -> None:
    require(
        len(_CONTROL.findall(start)) <= len(start) / 100,
        f"{path} is not CSV, IDX or CIFAR-10, plain or in gzip or zip. Save the table as CSV.",
    )
    for kind, pattern in _OTHER_FORMATS.items():
        require(
            not re.search(pattern, start, re.IGNORECASE | re.MULTILINE),
            f"{path} is {kind}, not a table. Get the data as CSV.",
        )
