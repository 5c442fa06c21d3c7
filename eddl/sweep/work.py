"""What a point trains on. Each data set is read once, however many points share it."""

from dataclasses import dataclass

from eddl.config import Config
from eddl.data.load import load_dataset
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
    name = repr((config.data, config.model))
    if name not in _KNOWN:
        data = load_dataset(config.data)
        model = build_model(config.model, data.schema.shape, len(data.schema.classes))
        _KNOWN[name] = Work(
            data.fingerprint(), data.synthetic, len(data.train), len(data.test), model.size
        )
    return _KNOWN[name]
