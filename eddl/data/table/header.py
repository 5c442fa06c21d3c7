"""Find a delimited table's header, which may lie below a title or be absent."""

import statistics
from pathlib import Path
from typing import NamedTuple

from eddl.data.table.cells import MISSING, is_numeric
from eddl.errors import require

ROWS_SEARCHED = 50
_NO_HEADER = "There is no header, so the columns are called column_1, column_2 and so on."


class Row(NamedTuple):
    """One row of a table, as text."""

    number: int  # from 1, counting the header and empty rows, as a spreadsheet does
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class Words(NamedTuple):
    """Those that tell a header from a row."""

    labels: set[str]  # names of the label, in lower case
    values: set[str]  # a model's categories and classes


def find_header(
    sample: list[Row], words: Words, path: Path
) -> tuple[list[str], list[Row], list[str]]:
    """The names, the rows below them, and notes."""
    require(sample, f"{path} is empty. Check how it was saved or copied.")
    width = max(statistics.multimode(len(row.cells) for row in sample[-ROWS_SEARCHED:]))
    require(
        width > 1,
        f"{path} has only one column. Separate the cells with commas, semicolons, tabs or bars, "
        "or join it with other files in a data.loader.",
    )
    full = [row.cells for row in sample[-ROWS_SEARCHED * 2 :] if len(row.cells) == width]
    numeric = [any(map(_is_figure, column)) for column in zip(*full, strict=True)]
    start, headings = 0, []
    for start, row in enumerate(sample[:ROWS_SEARCHED]):
        is_wide, figures = row.filled >= max(2, width / 2), sum(map(_is_figure, row.cells))
        below = [other for other in sample[start + 1 :] if other.cells != row.cells]
        if _is_heading(row, below, numeric, words):
            headings += [start] if is_wide else []
        elif (row.filled > 1 and figures >= min(2, sum(numeric)) > 0) or (
            is_wide and any(_recurs(row, p, below, words) for p in range(len(row.cells)))
        ):
            break

    names, title, notes = [""] * width, start, [_NO_HEADER]
    if headings:
        title = max(reversed(headings), key=lambda index: sample[index].filled)
        names, start, notes = [cell.strip() for cell in sample[title].cells], title + 1, []
    if title:
        notes.append(f"Skipped the text above row {sample[title].number}.")
    body = sample[start:]
    require(body, f"{path} has only a header. Copy it again, whole.")
    are_named = len({row.cells[0] for row in body}) == len(body) > 2  # as R's write.table has it
    if are_named and all(len(row.cells) == len(names) + 1 and row.cells[-1] for row in body):
        names.insert(0, "")
    # A separator at the end of each line makes no column.
    while not names[-1] and not any("".join(row.cells[len(names) - 1 :]).strip() for row in body):
        names.pop()
    return names, body, notes


def _is_heading(row: Row, below: list[Row], numeric: list[bool], known: Words) -> bool:
    """It has new words where other rows have numbers, counts 0, 1, 2, 3, or names the label."""
    cells = [cell.strip() for cell in row.cells]

    def is_new_word(place: int) -> bool:
        is_word = cells[place].lower() not in MISSING and not _is_figure(cells[place])
        return is_word and not _recurs(row, place, below, known)

    has_numbers = any(numeric)
    telling = [p for p, wanted in enumerate(numeric[: len(cells)]) if wanted or not has_numbers]
    words = sum(map(is_new_word, telling))
    against = sum(_is_figure(cells[p]) for p in telling) if has_numbers else len(telling) - words
    filled, counting = [*filter(None, cells)], [str(place) for place in range(row.filled + 1)]
    is_pandas = len(filled) > 4 and filled[:-1] == counting[:-2]  # an array, with a label added
    named = (p for p, cell in enumerate(cells) if is_pandas or cell.casefold() in known.labels)
    is_numbered = len(filled) > 3 and filled in (counting[:-1], counting[1:])
    return words > against or is_numbered or any(map(is_new_word, named))


def _recurs(row: Row, place: int, below: list[Row], known: Words) -> bool:
    cell = row.cells[place]
    others = (other.cells[place] for other in below if place < len(other.cells))
    return bool(cell.strip()) and (cell.strip() in known.values or cell in others)


def _is_figure(cell: str) -> bool:
    return is_numeric(cell) and cell.strip().lower() not in ("y", "n")  # which also name columns
