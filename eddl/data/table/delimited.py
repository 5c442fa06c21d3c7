"""Read CSV and its kin. pandas parses, once the separator and the header are found."""

import csv
import re
import statistics
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from eddl.data.source import MOST_COLUMNS, require_within
from eddl.data.table.blocks import BLOCK_CELLS, SAMPLE_ROWS, Table, texts_of
from eddl.data.table.cells import MISSING, Notation, is_numeric
from eddl.data.table.columns import LABEL_NAMES
from eddl.errors import BadInput, require

_ROWS_SEARCHED = 50
# Spaces also pad cells and part words, so they must win clearly.
_SEPARATORS = {",": 1.0, ";": 1.0, "\t": 1.0, "|": 1.0, " ": 0.5}
_OTHER_TEXTS = {
    r"([\0-\x08].{0,20}){8}": "is not CSV, nor any other format that EDDL reads. Save it as CSV",
    r'^ *\{\s*"[^"\n]+" *:': "has other text above its JSON. Delete that text",
    r"\A\s*<(!doctype|html|\?xml)": "is a web page or XML, not a table. Get the data as CSV",
    r"\Aversion https://git-lfs": "is a Git LFS pointer, not a table. Get the data as CSV",
    r"^#fields\b": "is a log with a header of its own kind. Read it with a data.loader",
}


class Row(NamedTuple):
    number: int  # from 1, counting the header and empty rows, as a spreadsheet does
    cells: list[str]


def delimited_table(
    lines: Callable[[], Iterator[str]], text: Callable[[], Any], path: Path, label: str | None
) -> Table:
    """Each call of `lines` or `text` opens the file anew."""
    start = list(islice(lines(), _ROWS_SEARCHED))
    for pattern, what in _OTHER_TEXTS.items():
        require(not re.search(pattern, "".join(start), re.I | re.M), f"{path} {what}.")
    separator = _separator(start, path)
    count = max(
        2 * _ROWS_SEARCHED,
        min(SAMPLE_ROWS, BLOCK_CELLS // (1 + "".join(start[-1:]).count(separator))),
    )
    sample = list(islice(_rows(lines(), separator, path), count))
    header, body, notes = _find_header(sample, {*LABEL_NAMES, (label or "").casefold()}, path)
    notation = Notation.of(chain.from_iterable(row.cells for row in body), separator)
    widest, last_line = _require_width(lines(), separator, len(header), body[0].number, path)
    named = [column for column, name in enumerate(header) if name]

    def blocks(spelled: Collection[int]) -> Iterator[pd.DataFrame]:
        with text() as file:
            for block in pd.read_csv(
                file,
                sep=separator,
                names=range(widest),
                index_col=False,
                skiprows=body[0].number - 1,
                skipinitialspace=True,
                skip_blank_lines=False,
                dtype=dict.fromkeys(spelled, object),
                keep_default_na=False,
                na_values=["", "?"],
                true_values=["yes", "Yes"],
                false_values=["no", "No"],
                decimal=notation.mark or "\1",
                chunksize=1 + BLOCK_CELLS // widest,
                low_memory=False,
            ):
                block.index += body[0].number
                is_filler = block.isna().to_numpy().all(axis=1)
                if named and {*named} <= {*texts_of(block)}:  # files that were joined end to end
                    repeats = block[named].eq([header[column] for column in named]).all(axis=1)
                    note = f"Left out rows that repeat the header, first row {repeats.idxmax()}."
                    if repeats.any() and not any("repeat the header" in each for each in notes):
                        notes.append(note)
                    is_filler = is_filler | repeats.to_numpy()
                yield block.iloc[~is_filler, : len(header)]

    open_cell = None if last_line.endswith("\n") else last_line.rpartition(separator)[2].strip()
    return Table(path, header, blocks, notes, notation, open_cell=open_cell)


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
) -> tuple[int, str]:
    """pandas would pad a short row. Returns the most cells in a row, and the last line."""
    widest, line = width, ""

    def unusual() -> Iterator[str]:
        nonlocal line
        for line in lines:
            is_plain = line.count(separator) == width - 1 and '"' not in line and separator != " "
            yield "\n" if is_plain else line

    for number, cells in _rows(unusual(), separator, path):
        if number >= first and (len(cells) < width or "".join(cells[width:]).strip()):
            raise BadInput(
                f"{path}, row {number}: expected {width} cells, found {len(cells)}. Put a cell that "
                "holds the separator in quotation marks, or copy the file again if it is truncated."
            )
        widest = max(widest, len(cells))
    return widest, line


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


def _find_header(
    sample: list[Row], labels: set[str], path: Path
) -> tuple[list[str], list[Row], list[str]]:
    """The names, the rows below them, and notes. Rows above a header are a title."""
    require(sample, f"{path} is empty. Check how it was saved or copied.")
    width = max(statistics.multimode(len(row.cells) for row in sample[-_ROWS_SEARCHED:]))
    require(
        width > 1,
        f"{path} has only one column. Separate the cells with commas, semicolons, tabs or bars, "
        "or join it with other files in a data.loader.",
    )
    full = [row.cells for row in sample[-_ROWS_SEARCHED * 2 :] if len(row.cells) == width]
    numeric = [any(map(_is_figure, column)) for column in zip(*full, strict=True)]
    start, headings = 0, []
    for start, row in enumerate(sample[:_ROWS_SEARCHED]):
        if _filled(row) > 1 and not _is_heading(row, sample[start + 1 :], numeric, labels):
            if sum(map(_is_figure, row.cells)) >= min(2, sum(numeric)) and _filled(row) >= min(
                width / 2, sum(numeric) or width
            ):
                break
        elif _filled(row) >= max(2, width / 2):
            headings.append(start)
    notes = ["There is no header, so the columns are called column_1, column_2 and so on."]
    names, title = [""] * width, start
    if headings:
        title = max(reversed(headings), key=lambda index: _filled(sample[index]))
        names, start, notes = [cell.strip() for cell in sample[title].cells], title + 1, []
    if title:
        notes.append(f"Skipped the text above row {sample[title].number}.")
    body = sample[start:]
    require(body, f"{path} has only a header. Copy it again, whole.")
    are_named = len({row.cells[0] for row in body}) == len(body) > 2  # as R's write.table has it
    if are_named and all(row.cells[len(names) :] == row.cells[-1:] != [""] for row in body):
        names.insert(0, "")
    # A separator at the end of each line makes no column.
    while not names[-1] and not any("".join(row.cells[len(names) - 1 :]).strip() for row in body):
        names.pop()
    return names, body, notes


def _is_heading(row: Row, below: list[Row], numeric: list[bool], labels: set[str]) -> bool:
    """It has new words where other rows have numbers, counts 0, 1, 2, 3, or names the label."""
    cells, others = [cell.strip() for cell in row.cells], [r for r in below if r.cells != row.cells]

    def is_new_word(place: int) -> bool:
        is_word = cells[place].lower() not in MISSING and not _is_figure(cells[place])
        return is_word and all(r.cells[place : place + 1] != [row.cells[place]] for r in others)

    telling = [p for p, wanted in enumerate(numeric[: len(cells)]) if wanted or not any(numeric)]
    words = sum(map(is_new_word, telling))
    figures = sum(_is_figure(cells[p]) for p in telling) if any(numeric) else len(telling) - words
    filled, counting = [*filter(None, cells)], [str(place) for place in range(len(cells) + 1)]
    count = len(filled)
    is_pandas = count > 4 and filled[:-1] == counting[: count - 1]  # an array, with a label added
    return (
        words > figures
        or (count > 3 and filled in (counting[:count], counting[1 : count + 1]))
        or any(
            (is_pandas or c.casefold() in labels) and is_new_word(p) for p, c in enumerate(cells)
        )
    )


def _is_figure(cell: str) -> bool:
    return is_numeric(cell) and cell.strip().lower() not in ("y", "n")  # which also name columns


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)
