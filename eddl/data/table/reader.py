"""Read a table in one pass: its first rows decide the layout, and all rows must then fit it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, compress, islice
from pathlib import Path

from eddl.data.entries import Entries
from eddl.data.files import damaged, head, open_bytes
from eddl.data.schema import Schema
from eddl.data.settings import DataSettings
from eddl.data.source import Source
from eddl.data.table.cells import Notation, tidy
from eddl.data.table.columns import LABEL_NAMES, choose_columns
from eddl.data.table.features import Features
from eddl.data.table.header import find_header
from eddl.data.table.labels import Labels, is_unlabelled
from eddl.data.table.rows import Row, Rows, encodings
from eddl.errors import BadInput, require

_SAMPLE_ROWS = 1000
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


def read_table(path: Path, settings: DataSettings) -> Source:
    """Read a CSV file or one of its kin."""
    for attempt, encoding in enumerate(encodings(head(path))):
        try:
            with open_bytes(path) as stream:
                source = _read(Rows(stream, encoding, path), path, settings)
        except UnicodeError:
            continue
        guessed = [f"The file is not UTF-8, so it was read as {encoding}."] if attempt else []
        return replace(source, notes=(*guessed, *source.notes))
    raise damaged(path, f"it is not valid {encoding}")


def _read(rows: Rows, path: Path, settings: DataSettings) -> Source:
    remaining: Iterator[Row] = iter(rows)
    sample = list(islice(remaining, _SAMPLE_ROWS))
    label_names = {settings.label.casefold()} if settings.label else set()
    header = find_header(sample, label_names | LABEL_NAMES, path)
    names = header.names
    for row in header.body:
        _require_width(row, len(names), path)
    columns = choose_columns(header, settings, path)
    chosen = set(columns.features)
    is_feature = [column in chosen for column in range(len(names))]

    cells = chain.from_iterable(compress(row.cells, is_feature) for row in header.body)
    features = Features(list(compress(names, is_feature)), Notation.of(cells, rows.separator), path)
    labels = Labels(names[columns.label], path)
    labelled = 0
    groups: list[str] = []
    repeated: list[int] = []
    unlabelled: list[int] = []
    for row in chain(header.body, remaining):
        _require_width(row, len(names), path)
        if header.row and row.cells == header.row.cells:  # files joined end to end
            repeated.append(row.number)
        elif is_unlabelled(row.cells[columns.label]):
            unlabelled.append(row.number)
        else:
            features.add(list(compress(row.cells, is_feature)), row.number)
            labels.add(row.cells[columns.label], row.number)
            labelled += 1
            if columns.groups is not None:
                cell = row.cells[columns.groups]
                groups.append("" if is_unlabelled(cell) else tidy(cell))

    require(
        labelled, f"The label '{names[columns.label]}' of {path} is empty. Set data.label=COLUMN."
    )
    ends_in_label = not rows.ends_with_newline and columns.label == len(row.cells) - 1
    if ends_in_label and (not row.cells[-1] or labels.last_is_cut_short()):
        raise damaged(path, f"row {row.number} ends before its label does")

    is_total = columns.label > 0 and row.cells[0].strip(" :").lower() in _TOTALS
    require(
        not is_total or row.number in unlabelled,
        f"{path}, row {row.number}: '{row.cells[0]}' sums up the other rows. Delete the row.",
    )

    feature_names, values, feature_notes = features.finish()
    classes, codes, label_notes = labels.finish()
    notes = header.notes + columns.notes + feature_notes + label_notes
    for why, numbers in [("repeat the header", repeated), ("have no label", unlabelled)]:
        if numbers:
            notes.append(f"Left out rows that {why}: {len(numbers):,}, first row {numbers[0]}.")
    schema = Schema((len(feature_names),), feature_names, names[columns.label], classes)
    return Source(schema, Entries(values, codes), notes=tuple(notes), groups=tuple(groups))


def _require_width(row: Row, width: int, path: Path) -> None:
    cells = len(row.cells)
    if cells < width:
        remedy = "Mend or delete the row, or copy the file again if it is truncated."
    elif cells > width and "".join(row.cells[width:]).strip():
        remedy = "Mend the row: a cell that holds the separator needs quotation marks."
    else:
        return
    raise BadInput(f"{path}, row {row.number}: expected {width} cells, found {cells}. {remedy}")
