"""Data sets. Every worker imports this package, so the readers stay behind `eddl.data.load`."""

from eddl.data.dataset import Dataset, Entries
from eddl.data.schema import Schema
from eddl.data.settings import DataSettings

__all__ = ["DataSettings", "Dataset", "Entries", "Schema"]
