"""What a point trains on. Each data set is read once, however many points share it."""

from dataclasses import dataclass, replace

from eddl.config import Config
from eddl.data import DataSettings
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


def work_of(config: Config) -> Work:
    """Raises if the data cannot be read, or the model does not fit it."""
    own = config.method.keeps_data_on_nodes and config.data.is_own
    whole = config.data if own else replace(config.data, partition=None, alpha=DataSettings.alpha)
    name = repr((whole, config.model, own and config.holders))
    if name not in _KNOWN:
        data = load_all(whole, config.holders, 0)[0] if own else load_dataset(whole)
        model = build_model(config.model, data.schema.shape, len(data.schema.classes))
        _KNOWN[name] = Work(
            replace(data, pooled=False).fingerprint(),
            data.synthetic,
            len(data.train),
            len(data.test),
            model.size,
        )
    return _KNOWN[name]
