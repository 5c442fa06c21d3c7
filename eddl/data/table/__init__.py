"""Labelled tables, read as people save them."""

from eddl.data.table.reader import read_table

__all__ = ["read_table"]
