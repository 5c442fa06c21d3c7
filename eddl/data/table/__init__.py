"""Labelled tables, read as people save them."""

from eddl.data.table.delimited import read_table

__all__ = ["read_table"]
