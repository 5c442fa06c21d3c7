"""What a point trains on. Each data set is read once, however many points share it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from eddl.config import Config
from eddl.data import Dataset, DataSettings, Entries
from eddl.data.load import load_dataset
from eddl.data.shards import load_all
from eddl.nn import build_model


@dataclass(frozen=True)
class Work:
    data_sha256: str
    synthetic: bool
    train_rows: int
    test_rows: int
    parameters: int


_KNOWN: dict[str, Work] = {}


def data_digest(data: Dataset, parts: Mapping[int, Entries]) -> str:
    """Of the entries, their features' names, and which node holds which."""
    held = {
        rank: replace(data, train=own, pooled=False).fingerprint() for rank, own in parts.items()
    }
    identity = [replace(data, pooled=False).fingerprint(), data.schema.to_dict(), held]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()


def work_of(config: Config) -> Work:
    """Raises if the data cannot be read, or the model does not fit it."""
    own = config.data.is_own
    whole = config.data if own else replace(config.data, partition=None, alpha=DataSettings.alpha)
    name = repr((whole, config.model, own and config.holders))
    if name not in _KNOWN:
        data, parts = load_all(whole, config.holders, 0) if own else (load_dataset(whole), {})
        model = build_model(config.model, data.schema.shape, len(data.schema.classes))
        _KNOWN[name] = Work(
            data_digest(data, parts),
            data.synthetic,
            len(data.train),
            len(data.test),
            model.size,
        )
    return _KNOWN[name]
