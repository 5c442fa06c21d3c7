"""From settings to a data set. Only the manager imports this."""

from eddl.data.dataset import Dataset
from eddl.data.settings import DataSettings
from eddl.data.synthetic import synthetic


def load_dataset(settings: DataSettings) -> Dataset:
    """Generate, read or download the data, and split it."""
    return synthetic(settings)
