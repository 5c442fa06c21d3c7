"""Read CSV and its kin. pandas parses, once the separator and the header are found."""

import csv
import re
import statistics
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from eddl.data.source import MOST_COLUMNS, require_within
from eddl.data.table.blocks import BLOCK_CELLS, SAMPLE_ROWS, Table, texts_of
from eddl.data.table.cells import Notation, is_numeric
from eddl.data.table.header import ROWS_SEARCHED, Row, Words, find_header
from eddl.errors import BadInput, require

# Spaces also pad cells and part words, so they must win clearly.
_SEPARATORS = {",": 1.0, ";": 1.0, "\t": 1.0, "|": 1.0, " ": 0.5}
_GAPS = ["", "?"]
_OTHER_TEXTS = {
    r'^ *\{\s*"[^"\n]+" *:': "has other text above its JSON. Delete that text",
    r"\A\s*<(!doctype|html|\?xml)": "is a web page or XML, not a table. Get the data as CSV",
    r"\Aversion https://git-lfs": "is a Git LFS pointer, not a table. Get the data as CSV",
    r"^#fields\b": "is a log with a header of its own kind. Read it with a data.loader",
}


def delimited_table(
    lines: Callable[[], Iterator[str]], text: Callable[[], Any], path: Path, words: Words
) -> Table:
    """Each call of `lines` or `text` opens the file anew."""
    start = list(islice(lines(), ROWS_SEARCHED))
    _require_table("".join(start), path)
    separator = _separator(start, path)
    count = BLOCK_CELLS // (1 + "".join(start[-1:]).count(separator))
    sample = [*islice(_rows(lines(), separator, path), min(SAMPLE_ROWS, ROWS_SEARCHED + count))]
    header, body, notes = find_header(sample, words, path)
    notation = Notation.of(chain.from_iterable(row.cells for row in body), separator)
    widest, count, last_line = _require_width(lines(), separator, len(header), body[0].number, path)
    named = [column for column, name in enumerate(header) if name]

    def blocks(spelled: Collection[int]) -> Iterator[pd.DataFrame]:
        with text() as file:
            for chunk in pd.read_csv(
                file,
                sep=separator,
                names=range(widest),
                index_col=False,
                skiprows=body[0].number - 1,
                skipinitialspace=True,
                skip_blank_lines=False,
                converters=dict.fromkeys(spelled, lambda cell: None if cell in _GAPS else cell),
                keep_default_na=False,
                na_values=_GAPS,
                true_values=["yes", "Yes"],
                false_values=["no", "No"],
                decimal=notation.mark or "\1",
                chunksize=1 + BLOCK_CELLS // widest,
                low_memory=False,
            ):
                block = chunk.copy()  # which joins its columns, so that each step below is one call
                del chunk
                block.index += body[0].number
                is_filler: Any = block.isna().to_numpy().all(axis=1)
                if named and {*named} <= {*texts_of(block)}:  # files that were joined end to end
                    repeats = block[named].eq([header[column] for column in named]).all(axis=1)
                    note = f"Left out rows that repeat the header, first row {repeats.idxmax()}."
                    if repeats.any() and not any("repeat the header" in each for each in notes):
                        notes.append(note)
                    is_filler = is_filler | repeats.to_numpy()
                yield (block[~is_filler] if is_filler.any() else block).iloc[:, : len(header)]

    open_cell = None if last_line.endswith("\n") else last_line.rpartition(separator)[2].strip()
    return Table(path, header, blocks, notes, notation, most_rows=count, open_cell=open_cell)


def _require_table(start: str, path: Path) -> None:
    is_text = len(re.findall("[\0-\x08]", start)) <= len(start) / 100
    require(is_text, f"{path} is not CSV, nor any other format that EDDL reads. Save it as CSV.")
    for pattern, what in _OTHER_TEXTS.items():
        require(not re.search(pattern, start, re.IGNORECASE | re.MULTILINE), f"{path} {what}.")


def _rows(lines: Iterable[str], separator: str, path: Path) -> Iterator[Row]:
    # Without `strict`, a stray quotation mark silently swallows the rows after it.
    rows, number = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 0
    try:
        for number, cells in enumerate(rows, 1):
            if any(map(str.strip, cells)):
                yield Row(number, cells)
    except csv.Error as error:
        raise BadInput(
            f"{path}, row {number + 1}: a quotation mark is misplaced or never closed ({error}). "
            "Mend the row, or copy the file again if it was cut short."
        ) from error


def _require_width(
    lines: Iterator[str], separator: str, width: int, first: int, path: Path
) -> tuple[int, int, str]:
    """pandas would pad a short row. Returns the most cells, the most rows, and the last line."""
    widest, count, line = width, 0, ""

    def unusual() -> Iterator[str]:
        nonlocal count, line
        for line in lines:
            count += separator in line
            is_plain = line.count(separator) == width - 1 and '"' not in line and separator != " "
            yield "\n" if is_plain else line

    for number, cells in _rows(unusual(), separator, path):
        if number >= first and (len(cells) < width or "".join(cells[width:]).strip()):
            raise BadInput(
                f"{path}, row {number}: expected {width} cells, found {len(cells)}. Quote a cell "
                "that holds the separator, or copy the file again if it is truncated."
            )
        widest = max(widest, len(cells))
    return widest, count, line


def _separator(lines: list[str], path: Path) -> str:
    """The one that yields the most numbers. csv.Sniffer is misled by titles and decimal commas."""
    scores = {}
    for separator, weight in _SEPARATORS.items():
        most = max((line.count(separator) for line in lines), default=0) * weight**2
        require_within(most, MOST_COLUMNS - 1, "separators in a line", path)
        rows: list[list[str]] = []
        with suppress(csv.Error):  # a cell is too long, so this is hardly the separator
            rows.extend(filter(None, csv.reader(lines, delimiter=separator)))
        if sum(len(row) > 1 for row in rows) > len(rows) / 10:
            width = statistics.mode(map(len, rows))
            even = sum(len(row) == width > 1 for row in rows)  # decides where all cells are text
            scores[separator] = weight * (sum(map(is_numeric, chain.from_iterable(rows))) + even)
    return max(scores, key=scores.__getitem__, default=",")
