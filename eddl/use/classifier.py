"""A trained model, on new entries."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from eddl.data import Entries, Schema
from eddl.data.source import Source
from eddl.data.table.names import class_key, match
from eddl.errors import listed, require
from eddl.node.held_out import ROWS_AT_ONCE
from eddl.record.files import write_atomically
from eddl.record.model import SavedModel
from eddl.record.scoring import measure
from eddl.use.inputs import Data, read_input

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's answers, with one row an entry, in the input's order."""

    classes: tuple[str, ...]
    probabilities: NDArray[np.float32]  # (entries, classes)
    ids: dict[str, Sequence[str]]  # the input's first column of ids or text, if it has one
    notes: tuple[str, ...]

    @property
    def predicted(self) -> list[str]:
        return [self.classes[best] for best in self.probabilities.argmax(axis=1)]

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.columns())

    def columns(self) -> dict[str, Any]:
        own = {
            "class": self.predicted,
            "probability": self.probabilities.max(axis=1),
            **{f"p({name})": self.probabilities[:, c] for c, name in enumerate(self.classes)},
        }
        return {("id" if name in own else name): ids for name, ids in self.ids.items()} | own


@dataclass(frozen=True)
class Evaluation:
    """A model's scores on labelled entries."""

    rows: int
    accuracy: float
    metrics: dict[str, float | None]
    confusion: dict[str, dict[str, int]]  # true class → predicted class → entries
    notes: tuple[str, ...]


def misnaming(path: Path, content: str, *suffixes: str) -> str | None:
    """A warning, if a file's name promises another format than it has."""
    if path.suffix.lower() in ("", *suffixes):
        return None
    return f"{path} holds {content}, though its name ends in {path.suffix}. Use {suffixes[0]}."


class Classifier:
    """A trained model, read from a model.h5 or from its run's folder."""

    def __init__(self, path: str | os.PathLike[str], module: str | None = None) -> None:
        self._saved = SavedModel.read(Path(path))
        self._network = self._saved.network(module)
        self._schema = self._saved.schema

    @property
    def classes(self) -> tuple[str, ...]:
        return self._schema.classes

    @property
    def features(self) -> tuple[str, ...]:
        """Empty for images."""
        return self._schema.feature_names

    def predict(self, data: Data, label: str | None = None) -> Prediction:
        """For a file, a DataFrame, an array, or a list of each app's permissions."""
        source = read_input(data, self._schema, labelled=False, label=label)
        probabilities = self._probabilities(source.everything())
        return Prediction(self.classes, probabilities, dict(source.ids), self._notes(source))

    def evaluate(self, data: Data, label: str | None = None) -> Evaluation:
        """On all of its entries, or on its official test split if it has one."""
        source = read_input(data, self._schema, labelled=True, label=label)
        known = set(map(class_key, self.classes))
        unknown = [name for name in source.schema.classes if class_key(name) not in known]
        require(
            len(unknown) < len(source.schema.classes),
            f"The classes in '{source.schema.label}', {listed(unknown)}, are not the model's: "
            f"{listed(self.classes)}. Rename them, or set data.label=COLUMN.",
        )
        notes = list(self._notes(source))
        if unknown:
            notes.append(f"The model does not know {listed(unknown)}, so those count as wrong.")
        if source.test is not None:
            notes.append("Only the official test split is scored.")
        return self._score(source.schema, source.test or source.entries, tuple(notes))

    def export(self, path: str | os.PathLike[str]) -> None:
        """As ONNX, with the scaling built in. Another suffix than .onnx gets a warning."""
        from eddl.use.export import as_onnx

        write_atomically(Path(path), as_onnx(self._saved, self._network))
        if warning := misnaming(Path(path), "ONNX", ".onnx"):
            warnings.warn(warning, stacklevel=2)

    def accuracy_on(self, schema: Schema, entries: Entries) -> float:
        """For entries that have been read already. A feature that they lack is 0."""
        if self.features:
            padded = np.pad(entries.features, [(0, 0), (0, 1)])
            places = [-1 if p is None else p for p in match(self.features, schema.feature_names)]
            entries = Entries(padded[:, places], entries.labels)
        return self._score(schema, entries, ()).accuracy

    def _score(self, schema: Schema, entries: Entries, notes: tuple[str, ...]) -> Evaluation:
        names = {class_key(name): name for name in self.classes}
        for name in schema.classes:
            names.setdefault(class_key(name), name)
        places = {key: place for place, key in enumerate(names)}
        labels = np.array([places[class_key(name)] for name in schema.classes])[entries.labels]
        predicted = self._probabilities(entries).argmax(axis=1)
        metrics = measure(labels, predicted, self._schema.benign, np.zeros(len(labels), bool))
        del metrics["unseen_accuracy"]  # a model does not keep its training rows
        confusion: dict[str, dict[str, int]] = {}
        pairs, counts = np.unique([labels, predicted], axis=1, return_counts=True)
        titles = list(names.values())
        for (truth, guess), count in zip(pairs.T, counts.tolist(), strict=True):
            confusion.setdefault(titles[truth], {})[titles[guess]] = count
        return Evaluation(len(labels), metrics["accuracy"] or 0.0, metrics, confusion, notes)

    def _probabilities(self, entries: Entries) -> NDArray[np.float32]:
        batches = np.split(np.arange(len(entries)), range(ROWS_AT_ONCE, len(entries), ROWS_AT_ONCE))
        with np.errstate(all="ignore"):
            parts = [
                self._network.probabilities(self._saved.weights, self._schema.inputs(entries, rows))
                for rows in batches
            ]
        probabilities = np.concatenate(parts)
        bad = np.flatnonzero(~np.isfinite(probabilities).all(axis=1))
        require(not len(bad), f"Entry {bad[:1] + 1} has values too large for the model. Mend it.")
        return probabilities

    def _notes(self, source: Source) -> tuple[str, ...]:
        notes, schema = list(source.notes), self._schema
        if self.features and not schema.scale:
            features = source.entries.features
            odd = np.flatnonzero((features.min(axis=0) < 0) | (features.max(axis=0) > 1))
            if len(odd):
                names = listed([self.features[column] for column in odd])
                notes.append(f"These were 0 or 1 in training, but not here: {names}.")
        if self._saved.about.get("data", {}).get("synthetic"):
            notes.append("The model was trained on synthetic data.")
        return tuple(notes)
