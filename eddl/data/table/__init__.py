"""Labelled tables, read as people save them."""

from pathlib import Path

from eddl.data.settings import DataSettings
from eddl.data.source import TRAINING, Purpose, Source

__all__ = ["read_table"]


def read_table(path: Path, settings: DataSettings, purpose: Purpose = TRAINING) -> Source:
    from eddl.data.formats.tables import read_text  # only a rank that reads a table loads pandas

    return read_text(path, settings, purpose)
