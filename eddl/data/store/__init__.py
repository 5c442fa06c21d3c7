"""The entry store: a community's training data entries, in one SQLite file."""

from eddl.data.store.database import (
    Contents,
    batches_of,
    contents_of,
    is_store,
    origins_of,
    read_store,
)
from eddl.data.store.withdrawing import NoSuchBatch, Withdrawal, withdraw_batches
from eddl.data.store.writing import Batch, Conflict, Receipt, add_batches, read_original

__all__ = [
    "Batch",
    "Conflict",
    "Contents",
    "NoSuchBatch",
    "Receipt",
    "Withdrawal",
    "add_batches",
    "batches_of",
    "contents_of",
    "is_store",
    "origins_of",
    "read_original",
    "read_store",
    "withdraw_batches",
]
