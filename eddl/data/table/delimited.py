"""Read CSV and its kin in one pass: the separator, the quoting, and then the rows."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO

from eddl.data.files import damaged, decoded, lines
from eddl.data.settings import DataSettings
from eddl.data.source import MOST_COLUMNS, TRAINING, Purpose, Source, require_within
from eddl.data.table.cells import is_numeric
from eddl.data.table.collector import Collector
from eddl.data.table.columns import LABEL_NAMES
from eddl.data.table.header import Row, find_header, sample_of
from eddl.errors import BadInput, require

_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}

_SNIFFED_LINES = 50
# Spaces also pad cells and part words, so they must win clearly.
_SEPARATORS = {",": 1.0, ";": 1.0, "\t": 1.0, "|": 1.0, " ": 0.5}
_CONTROL = re.compile("[\0-\x08]")
_JSON = re.compile(r'^ *\{\s*"[^"\n]+" *:', re.MULTILINE)
_OTHER_FORMATS = {
    "a web page or XML": r"\A\s*<(!doctype|html|\?xml)",
    "a Git LFS pointer": r"\Aversion https://git-lfs",
}

_DIGITS = str.maketrans("\r\n", "01")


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


@dataclass(frozen=True)
class Spelling:
    """A table's two words for 0 and 1, such as false and true. Digits are faster to parse."""

    no: str
    yes: str
    separator: str
    before: int  # how many cells come before the flags
    flags: int
    after: int

    @classmethod
    def of(
        cls, sample: list[Row], features: list[int], separator: str, number: Callable[[str], float]
    ) -> "Spelling | None":
        """None unless the features stand together, and have one word for 0 and one for 1."""
        if not features or separator == " ":
            return None
        first, last = min(features), max(features)
        words = {cell for row in sample for cell in row.cells[first : last + 1]}
        if last - first + 1 != len(features) or len(words) != 2:
            return None
        if any(separator in word for word in words) or max(map(len, words)) == 1:
            return None
        with suppress(ValueError):
            no, yes = sorted(words, key=number)
            if (number(no), number(yes)) == (0, 1):
                after = len(sample[0].cells) - last - 1
                return cls(no, yes, separator, first, len(features), after)
        return None

    def shorten(self, line: str) -> str:
        """A line that means the same. One with anything unusual stays as it is."""
        separator = self.separator
        *before, rest = line.removesuffix("\n").split(separator, self.before)
        flags, *after = rest.rsplit(separator, self.after)
        # By way of characters that no line holds, or 1.0.0 would become 1.0 and then 1.
        flags = flags.replace(self.no, "\r").replace(self.yes, "\n").translate(_DIGITS)
        separators = separator * (self.flags - 1)
        is_plain = (
            len(flags) == 2 * self.flags - 1
            and flags[1::2] == separators
            and separator not in flags[::2]
            and '"' not in flags
            and not any(cell.count('"') % 2 for cell in before + after)
        )
        return separator.join([*before, flags, *after]) + "\n" if is_plain else line


def read_table(path: Path, settings: DataSettings, purpose: Purpose = TRAINING) -> Source:
    def read(stream: IO[bytes], encoding: str) -> Source:
        return _read(Rows(stream, encoding, path), path, settings, purpose)

    return decoded(path, read)


def _read(rows: Rows, path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    remaining = iter(rows)
    label_names = {settings.label.casefold()} if settings.label else set()
    header = find_header(
        sample_of(remaining), label_names | LABEL_NAMES, path, one_row_will_do=bool(purpose.like)
    )
    collector = Collector(header, path, settings, purpose, rows.separator)
    features, number = collector.columns.features, collector.features.notation.number
    if spelling := Spelling.of(header.body, features, rows.separator, number):
        rows.rewrite = spelling.shorten
    for row in chain(header.body, remaining):
        collector.add(row)
    collector.require_rows()

    label = collector.columns.label
    ends_in_label = not rows.ends_with_newline and label == len(row.cells) - 1
    if ends_in_label and (not row.cells[-1] or collector.labels.last_is_cut_short()):
        raise damaged(path, f"row {row.number} ends before its label does")

    is_total = label != 0 and row.cells[0].strip(" :").lower() in _TOTALS
    require(
        not is_total or row.number in collector.unlabelled,
        f"{path}, row {row.number}: '{row.cells[0]}' sums up the other rows. Delete the row.",
    )
    return collector.finish()
