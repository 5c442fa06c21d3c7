"""Labelled tables, read as people save them.

The first 1,000 rows decide the header and the ids. Row numbers, ids, free text, empty columns, rows
with no label and repeated headers are left out, each with a note. `1` and `1.0` are one class, as
are `Benign` and `benign`, but a code such as `010` keeps its spelling.

What would silently give wrong numbers is an error: stray text or units among measurements, `1,234`
when no other cell shows the decimal mark, a short or long row, a row of totals, or a truncated
file. A plain file that was cut exactly at the end of a row cannot be told from a whole one.
"""

from pathlib import Path

from eddl.data.settings import DataSettings
from eddl.data.source import TRAINING, Purpose, Source

__all__ = ["read_table"]


def read_table(path: Path, settings: DataSettings, purpose: Purpose = TRAINING) -> Source:
    from eddl.data.formats.tables import read_text  # only a rank that reads a table loads pandas

    return read_text(path, settings, purpose)
