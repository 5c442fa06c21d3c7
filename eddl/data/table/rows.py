"""From bytes to rows of cells: the encoding, the separator and the quoting."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

from eddl.data.limits import MOST_COLUMNS, require_within
from eddl.data.table.cells import is_numeric
from eddl.data.text import encodings, lines
from eddl.errors import BadInput, require

__all__ = ["Row", "Rows", "encodings", "sample_of"]

_SNIFFED_LINES = 50
_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 2_000_000
# Spaces also pad cells and part words, so they must win clearly.
_SEPARATORS = {",": 1.0, ";": 1.0, "\t": 1.0, "|": 1.0, " ": 0.5}
_CONTROL = re.compile("[\0-\x08]")
_JSON = re.compile(r'^ *\{\s*"[^"\n]+" *:', re.MULTILINE)
_OTHER_FORMATS = {
    "a web page or XML": r"\A\s*<(!doctype|html|\?xml)",
    "a Git LFS pointer": r"\Aversion https://git-lfs",
}


class Row(NamedTuple):
    number: int  # from 1, counting the header and empty rows, as a spreadsheet does
    cells: list[str]


def sample_of(rows: Iterator[Row]) -> list[Row]:
    """The first ones, which decide the layout."""
    sample, cells = [], 0
    for row in islice(rows, _SAMPLE_ROWS):
        sample.append(row)
        if (cells := cells + len(row.cells)) > _SAMPLE_CELLS:
            break
    return sample


class Rows:
    """A file's rows that are not empty, to be iterated once."""

    def __init__(self, stream: IO[bytes], encoding: str, path: Path) -> None:
        self._path = path
        self._last_line = ""
        self._within_row = False  # as a quoted cell may span lines
        self.rewrite: Callable[[str], str] = str  # is given the first line of each later row
        text = lines(stream, encoding, path)
        start = []
        for line in islice(text, _SNIFFED_LINES):
            widest = max(*map(line.count, ",;\t|"), len(line.split(None, 2 * MOST_COLUMNS)) // 2)
            require_within(widest, MOST_COLUMNS - 1, "separators in a line", path)
            start.append(line)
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
                self._within_row = False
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
            continues, self._within_row = self._within_row, True
            yield line if continues else self.rewrite(line)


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
        f"{path} is not CSV, nor any other format that EDDL reads. Save the table as CSV.",
    )
    require(not _JSON.search(start), f"{path} has other text above its JSON. Delete that text.")
    for kind, pattern in _OTHER_FORMATS.items():
        require(
            not re.search(pattern, start, re.IGNORECASE | re.MULTILINE),
            f"{path} is {kind}, not a table. Get the data as CSV.",
        )
