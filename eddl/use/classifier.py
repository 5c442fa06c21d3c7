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
from eddl.nn.interface import softmax
from eddl.nn.state_dicts import as_safetensors
from eddl.node.held_out import scored, totals_of
from eddl.record.files import write_atomically
from eddl.record.metrics import from_totals, measure
from eddl.record.model import SavedModel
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
    values: NDArray[np.float64] | None = None  # in regression, which has no classes

    @property
    def predicted(self) -> list[Any]:
        """Each entry's class, or its value. Where a label has several, a list of them."""
        if self.values is not None:
            return list(self.values.tolist())
        return list(np.array(self.classes, object)[self.probabilities.argmax(axis=-1)].tolist())

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.columns())

    def columns(self) -> dict[str, Any]:
        name = "class" if self.values is None else "value"
        answers = np.array(self.predicted, object).reshape(len(self.probabilities), -1).T.tolist()
        own: dict[str, Any] = {f"{name}_{place}": each for place, each in enumerate(answers, 1)}
        if len(answers) == 1:
            own = {name: answers[0]}
        if self.classes and self.probabilities.ndim == 2:
            own["probability"] = self.probabilities.max(axis=1)
            own |= {f"p({each})": self.probabilities[:, c] for c, each in enumerate(self.classes)}
        return {("id" if name in own else name): ids for name, ids in self.ids.items()} | own


@dataclass(frozen=True)
class Evaluation:
    """A model's scores on labelled entries."""

    rows: int
    accuracy: float | None  # None in regression
    metrics: dict[str, float | None]
    confusion: dict[str, dict[str, int]]  # true class → predicted class → entries
    notes: tuple[str, ...]


def misnaming(path: Path, content: str, *suffixes: str) -> str | None:
    """A warning, if a file's name promises another format than it has."""
    if path.suffix.lower() in ("", *suffixes):
        return None
    return f"{path} holds {content}, though its name ends in {path.suffix}. Use {suffixes[0]}."


def export_warning(path: Path) -> str | None:
    warning = misnaming(path, "ONNX", ".onnx", ".safetensors")
    return warning and f"{warning} For a state dict, use .safetensors."


class Classifier:
    """A trained model, read from a model.h5 or from its run's folder. It may be a regression's."""

    def __init__(self, path: str | os.PathLike[str], module: str | None = None) -> None:
        self._saved = SavedModel.read(Path(path))
        self._network = self._saved.network(module)
        self._schema = self._saved.schema

    @property
    def classes(self) -> tuple[str, ...]:
        return self._schema.classes

    @property
    def features(self) -> tuple[str, ...]:
        """The columns that it needs. Empty for images and tensors."""
        return self._schema.columns

    def predict(
        self, data: Data, label: str | None = None, encoding: str | None = None
    ) -> Prediction:
        """For a file, a DataFrame, an array, or a list of each app's permissions."""
        source = read_input(data, self._schema, labelled=False, label=label, encoding=encoding)
        scores, about = self._scores(source.everything()), (dict(source.ids), self._notes(source))
        if self._schema.is_regression:
            return Prediction((), scores[:, :0], *about, self._schema.values(scores))
        return Prediction(self.classes, softmax(scores), *about)

    def evaluate(
        self, data: Data, label: str | None = None, encoding: str | None = None
    ) -> Evaluation:
        """On all of its entries, or on its official test split if it has one."""
        source = read_input(data, self._schema, labelled=True, label=label, encoding=encoding)
        require(
            not self._schema.target_shape,
            "The model gives several values an entry, which only a Dataset's targets can match. "
            "Its run's summary.json has its scores.",
        )
        known = set(map(class_key, self.classes))
        unknown = [name for name in source.schema.classes if class_key(name) not in known]
        require(
            len(unknown) < len(source.schema.classes) or self._schema.is_regression,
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
        """As a state dict if the name ends in .safetensors, and else as ONNX, with the scaling."""
        from eddl.use.export import as_onnx

        if Path(path).suffix.lower() == ".safetensors":
            about = {"schema": self._schema.to_dict()}
            write_atomically(Path(path), as_safetensors(self._network, self._saved.weights, about))
            return
        write_atomically(Path(path), as_onnx(self._saved, self._network))
        if warning := export_warning(Path(path)):
            warnings.warn(warning, stacklevel=2)

    def accuracy_on(self, schema: Schema, entries: Entries) -> float:
        """For entries that have been read already. A feature that they lack is 0."""
        if self.features:
            padded = np.pad(entries.features, [(0, 0), (0, 1)])
            places = [
                -1 if p is None else p
                for p in match(self._schema.feature_names, schema.feature_names)
            ]
            entries = Entries(padded[:, places], entries.labels)
        return self._score(schema, entries, ()).accuracy or 0.0

    def _score(self, schema: Schema, entries: Entries, notes: tuple[str, ...]) -> Evaluation:
        if (own := self._schema).is_regression:
            targets = (entries.labels - own.target_offset) / own.target_scale
            errors = from_totals(totals_of(self._network, own, self._scores(entries), targets), own)
            return Evaluation(
                len(entries), None, {k: errors[k] for k in ("r2", "rmse", "mae")}, {}, notes
            )
        names = {class_key(name): name for name in self.classes}
        for name in schema.classes:
            names.setdefault(class_key(name), name)
        places = {key: place for place, key in enumerate(names)}
        labels = np.array([places[class_key(name)] for name in schema.classes])[entries.labels]
        predicted = self._scores(entries).argmax(axis=1)
        metrics = measure(labels, predicted, self._schema.benign, np.zeros(len(labels), bool))
        del metrics["unseen_accuracy"]  # a model does not keep its training rows
        confusion: dict[str, dict[str, int]] = {}
        pairs, counts = np.unique([labels, predicted], axis=1, return_counts=True)
        titles = list(names.values())
        for (truth, guess), count in zip(pairs.T, counts.tolist(), strict=True):
            confusion.setdefault(titles[truth], {})[titles[guess]] = count
        return Evaluation(len(labels), metrics["accuracy"] or 0.0, metrics, confusion, notes)

    def _scores(self, entries: Entries) -> NDArray[np.float32]:
        features = entries.features
        are_tokens = not self._schema.tokens or (
            features.min() >= 0 and (features == features // 1).all()
        )
        require(are_tokens, "The model takes tokens, which are whole numbers from 0.")
        with np.errstate(all="ignore"):
            batches = scored(self._network, self._saved.weights, self._schema, entries)
            scores = np.concatenate([scores for scores, _ in batches])
        bad = np.flatnonzero(~np.isfinite(scores).reshape(len(scores), -1).all(axis=1))
        require(not len(bad), f"Entry {bad[:1] + 1} has values too large for the model. Mend it.")
        return scores

    def _notes(self, source: Source) -> tuple[str, ...]:
        notes, schema = list(source.notes), self._schema
        if self.features and not (schema.scale or schema.tokens):
            features = source.entries.features
            odd = np.flatnonzero((features.min(axis=0) < 0) | (features.max(axis=0) > 1))
            if len(odd):
                names = listed([schema.feature_names[column] for column in odd])
                notes.append(f"These were 0 or 1 in training, but not here: {names}.")
        if self._saved.about.get("data", {}).get("synthetic"):
            notes.append("The model was trained on synthetic data.")
        return tuple(notes)
