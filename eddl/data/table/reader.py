"""Read CSV and its kin, in one pass."""

from itertools import chain
from pathlib import Path
from typing import IO

from eddl.data.files import damaged
from eddl.data.purpose import TRAINING, Purpose
from eddl.data.settings import DataSettings
from eddl.data.source import Source
from eddl.data.table.collector import Collector
from eddl.data.table.header import find_header
from eddl.data.table.label_column import LABEL_NAMES
from eddl.data.table.rows import Rows, sample_of
from eddl.data.table.spelling import Spelling
from eddl.data.text import decoded
from eddl.errors import require

_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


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
