"""A few held-out entries, and what the run's latest weights make of them."""

import base64
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.algorithms.aggregation import AVERAGE
from eddl.config import Config
from eddl.data import Dataset
from eddl.data.dataset import strata_of
from eddl.data.download import is_at_hand
from eddl.data.load import load_dataset
from eddl.data.schema import PIXELS
from eddl.data.table.names import name_key
from eddl.errors import require
from eddl.nn.models import model_for
from eddl.record.hdf5 import open_hdf5
from eddl.record.model import OWN_MODULES, SavedModel

SHOWN = 12
NAMES_SHOWN = 4


class Samples:
    """The held-out entries that the page shows.

    A run's folder holds no entries, so they are read from where its config says.
    """

    def __init__(self, config: Config, data_sha256: str, path: str | None) -> None:
        model, data = config.model, replace(config.data, path=path or config.data.path)
        require(
            model.module is None or (model.module in OWN_MODULES and not model.arguments),
            "The model is a PyTorch module of your own, which this page does not import.",
        )
        require(
            not data.loader,
            "The data comes from a loader of your own, which this page does not run.",
        )
        require(data.path or is_at_hand(data.name), f"{data.name} is not on this machine.")
        require(not data.is_own, "Each node keeps its own entries, so none are shown.")
        dataset = load_dataset(data)
        require(
            dataset.fingerprint() == data_sha256,
            f"{data.path or data.name} is no longer what the run trained on.",
        )
        self._schema = schema = dataset.schema
        counts = np.bincount(strata_of(dataset.train.labels)).tolist()
        names = schema.classes or dataset.strata_names
        self.classes = {name: n for name, n in zip(names, counts, strict=False) if n}
        self._entries = dataset.test.take(_varied(dataset))
        self._network = model_for(model, schema)
        self._has_probabilities = model.name != "svm"  # whose scores are margins

    def predicted(self, file: Path) -> list[dict[str, Any]]:
        """By the weights in a model or a checkpoint."""
        schema, entries = self._schema, self._entries
        inputs = schema.inputs(entries, range(len(entries)))
        if schema.is_regression:
            values = schema.values(self._network.scores(_weights(file), inputs))
            return [
                {"truth": f"{truth:.4g}", "predicted": f"{value:.4g}", **self._appearance(features)}
                for features, truth, value in zip(
                    entries.features, entries.labels, values, strict=True
                )
            ]
        with np.errstate(all="ignore"):
            probabilities = np.nan_to_num(self._network.probabilities(_weights(file), inputs))
        return [
            {
                "truth": schema.classes[label],
                "predicted": schema.classes[row.argmax()],
                "probability": float(row.max()) if self._has_probabilities else None,
                **self._appearance(features),
            }
            for features, label, row in zip(
                entries.features, entries.labels, probabilities, strict=True
            )
        ]

    def _appearance(self, features: NDArray[Any]) -> dict[str, Any]:
        if not (names := self._schema.feature_names):
            if self._schema.scale != PIXELS:
                return {"features": [f"a tensor of {' × '.join(map(str, features.shape))}"]}
            pixels = base64.b64encode(features.astype(np.uint8).tobytes()).decode()
            return {"shape": features.shape, "pixels": pixels}
        present = np.flatnonzero(features)
        shown = [
            names[c][-len(name_key(names[c])) :]
            + ("" if features[c] == 1 else f" {features[c]:.3g}")
            for c in present[:NAMES_SHOWN]
        ]
        return {"features": shown, "more": len(present[NAMES_SHOWN:])}


def _varied(dataset: Dataset) -> NDArray[np.intp]:
    """The first of each class, then the second, and so on."""
    labels = strata_of(dataset.test.labels)
    turns = np.zeros(len(labels), int)
    for label in np.unique(labels):
        turns[labels == label] = range((labels == label).sum())
    return np.argsort(turns, kind="stable")[:SHOWN]


def _weights(path: Path) -> NDArray[np.float32]:
    if path.name == "model.h5":
        return SavedModel.read(path).weights
    with open_hdf5(path, "checkpoint") as file:
        return np.asarray(file["optimizer"].get(AVERAGE, file["weights"]), np.float32)
