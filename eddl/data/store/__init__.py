"""The entry store: a community's training data entries, in one SQLite file."""

from eddl.data.store.database import is_store
from eddl.data.store.reading import Contents, contents_of, origins_of, read_store
from eddl.data.store.writing import Batch, Conflict, Receipt, add_batches

__all__ = [
    "Batch",
    "Conflict",
    "Contents",
    "Receipt",
    "add_batches",
    "contents_of",
    "is_store",
    "origins_of",
    "read_store",
]
