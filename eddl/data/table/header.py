"""A table's first rows, and its header, which may lie below a title or be absent."""

import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from eddl.data.table.cells import is_missing, is_numeric, tidy
from eddl.data.table.names import numbered
from eddl.errors import require

_ROWS_SEARCHED = 50
_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 2_000_000


class Row(NamedTuple):
    """One row of a table, as text."""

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


@dataclass(frozen=True)
class Header:
    """A table's column names, with the sample of rows from which its layout is decided."""

    names: list[str]  # unique, and never empty
    row: Row | None
    body: list[Row]  # the sample's rows below it
    notes: list[str]
    sparse: bool = False  # entries name only what they have, so any other feature is 0
    declares: bool = False  # the format itself says which column is the label, if any is
    label: int | None = None  # that column


def find_header(
    sample: list[Row], label_names: set[str], path: Path, one_row_will_do: bool = False
) -> Header:
    """A header has text where the rows below have numbers. Rows above it are a title."""
    require(sample, f"{path} is empty. Check how it was saved or copied.")
    width = max(statistics.multimode(len(row.cells) for row in sample[-_ROWS_SEARCHED:]))
    require(
        width > 1,
        f"{path} has only one column. Separate the cells with commas, semicolons, tabs or bars.",
    )
    full = [row.cells for row in sample[-_ROWS_SEARCHED * 2 :] if len(row.cells) == width]
    numeric = [any(map(is_numeric, column)) for column in zip(*full, strict=True)]
    require(
        len(sample) > 1 or (one_row_will_do and any(numeric)),
        f"{path} has only a header or one row. Copy it again, whole.",
    )
    require(any(numeric), f"{path} has no numbers. Features must be numbers or yes/no.")

    start, headings = 0, []
    for start, row in enumerate(sample[:_ROWS_SEARCHED]):
        cells = [cell for cell, wanted in zip(row.cells, numeric, strict=False) if wanted]
        numbers = sum(map(is_numeric, cells))
        words = len(cells) - numbers - sum(map(is_missing, cells))
        if words > numbers or _is_numbered(row, sample[start + 1 :], label_names):
            if _filled(row) >= width / 2 and _filled(row) > 1:
                headings.append(start)
        elif numbers >= min(2, len(cells)) and _filled(row) > 1:
            break

    if not headings:
        names = [""] * width
        header, title = None, sample[:start]
        notes = ["There is no header, so the columns are called column_1, column_2 and so on."]
    else:
        start = max(reversed(headings), key=lambda index: _filled(sample[index])) + 1
        header, title = sample[start - 1], sample[: start - 1]
        names, notes = [tidy(cell) for cell in header.cells], []
    if title:
        notes.append(f"Skipped the text above row {sample[len(title)].number}.")

    body = sample[start:]
    require(body, f"{path} has a header but no rows. Check that it was copied whole.")
    # A separator at the end of each line makes no column.
    while not names[-1] and not any("".join(row.cells[len(names) - 1 :]).strip() for row in body):
        names.pop()
    unique, renamed = unique_names(names)
    return Header(unique, header, body, notes + renamed)


def unique_names(names: list[str]) -> tuple[list[str], list[str]]:
    """With a note on those that were changed."""
    names = [tidy(name) for name in names]
    taken = set(names)
    spare = [f"unnamed {each}" if each in taken else each for each in numbered(len(names))]
    unique = _unique([name or other for name, other in zip(names, spare, strict=True)])
    renamed = [new for old, new in zip(names, unique, strict=True) if old and old != new]
    return unique, [f"Renamed columns whose names repeat: {', '.join(renamed)}."] * bool(renamed)


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _is_numbered(row: Row, below: list[Row], label_names: set[str]) -> bool:
    """Whether it is a header of numbers: it counts 0, 1, 2, 3, or it names the label."""
    cells = [cell.strip() for cell in row.cells if cell.strip()]
    counting = [str(place) for place in range(len(cells) + 1)]
    if len(cells) > 3 and cells in (counting[:-1], counting[1:]):
        return True
    is_pandas = len(cells) > 4 and cells[:-1] == counting[:-2]  # an array, with a label added
    return any(
        (is_pandas or cell.strip().casefold() in label_names)
        and cell.strip()
        and not is_numeric(cell)
        and not any(other.cells[place : place + 1] == [cell] for other in below)
        for place, cell in enumerate(row.cells)
    ) or (is_pandas and cells[-1] == "y")


def _unique(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique
