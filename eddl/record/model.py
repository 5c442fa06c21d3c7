"""Read model.h5, which may have come from anywhere."""

import json
import os.path
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.config.run import from_stored
from eddl.data import Schema
from eddl.data.files import own_datasets
from eddl.data.table.names import class_key, match
from eddl.errors import BadInput, require
from eddl.nn import Model, ModelSettings, Vector
from eddl.nn.buffers import Constants, constants_of, with_constants
from eddl.nn.models import model_for, rescaled, transferred
from eddl.nn.state_dicts import state_dict
from eddl.record.hdf5 import open_hdf5

MOST_RESCALING = 10
OWN_MODULES = {f"eddl.nn.zoo:{name}" for name in ("alexnet", "squeezenet", "mobilenet_v2")}


@dataclass(frozen=True, eq=False)
class SavedModel:
    """A model.h5, read and checked."""

    path: Path
    settings: ModelSettings
    schema: Schema
    weights: Vector
    about: dict[str, Any]
    constants: Constants = field(default_factory=dict)

    @classmethod
    def read(cls, given: str | Path) -> "SavedModel":
        """From the file, or from its run's folder."""
        path = Path(os.path.expanduser(given))  # noqa: PTH111 (leaves an unknown ~name alone)
        path = path / "model.h5" if path.is_dir() else path
        require(path.is_file(), f"There is no model at {path}. Name a model.h5 or a run's folder.")
        remedy = "Name a model.h5 or a run's folder, or copy the file again."
        with open_hdf5(path, "model", remedy=remedy) as file:
            stored = own_datasets(file, path)
            about = json.loads(stored["about"][()])
            schema = Schema.from_dict(json.loads(stored["schema"][()]))
            settings = from_stored(ModelSettings, about["config"]["model"] | {"folder": None})
            weights = stored["weights"][:].astype(np.float32, copy=False)
            constants = {
                name.removeprefix("constants/"): values[...]
                for name, values in stored.items()
                if name.startswith("constants/")
            }
            _check(schema, weights)
        return cls(path, settings, schema, weights, about, constants)

    def network(self, module: str | None = None, folder: str | None = None) -> Model:
        """A file never decides which code runs: the caller must name any module but EDDL's own."""
        own = self.settings.module
        if own not in (None, module) and (own not in OWN_MODULES or self.settings.arguments):
            raise BadInput(
                f"{self.path} was trained with the PyTorch module {own}, and importing that runs "
                f"its code. If you trust it, add --module {own}."
            )
        network = model_for(
            replace(self.settings, loss=None, metrics=None, folder=folder), self.schema
        )
        require(
            (network.size,) == self.weights.shape,
            f"{self.path} has {self.weights.size:,} weights, but its model takes {network.size:,}. "
            + ("Restore the module as it was." if own else "Copy the file again."),
        )
        return with_constants(network, self.constants)

    def misfit(self, settings: ModelSettings, schema: Schema) -> str | None:
        """Why such a model cannot start from this one."""
        for key in ("name", "hidden", "module", "arguments"):
            if (own := getattr(self.settings, key)) != getattr(settings, key):
                return f"it has model.{key}={own}"
        if self.schema.is_regression != schema.is_regression:
            return "it has another data.task"
        own, places = self.schema, match(schema.feature_names, self.schema.feature_names)
        if not (own.feature_names and schema.feature_names):
            if (own.shape, own.feature_names) != (schema.shape, schema.feature_names):
                return "its entries have another shape"
        elif all(place is None for place in places):
            return "it has none of the data's features"
        if settings.module and (own.feature_names, own.classes) != (
            schema.feature_names,
            schema.classes,
        ):
            return "a PyTorch module needs the very same features and classes"
        return None

    def start_for(self, settings: ModelSettings, schema: Schema, new: Model, seed: int) -> Vector:
        """First weights for a new run. Features and classes are matched by name."""
        why = self.misfit(settings, schema)
        require(not why, f"Training cannot start from {self.path}: {why}. Leave out init.")
        old = self.network(settings.module, settings.folder)
        if settings.module:  # by name, since other parts of it may be frozen now
            frozen = constants_of(new)
            with_constants(new, {n: v for n, v in self.constants.items() if n in frozen})
            return new.load_state_dict(new.initial_weights(seed), state_dict(old, self.weights))  # type: ignore[attr-defined, no-any-return]
        known = {class_key(name): place for place, name in enumerate(self.schema.classes)}
        features = match(schema.feature_names, self.schema.feature_names)
        classes = [known.get(class_key(name)) for name in schema.classes]
        classes = classes or list(range(schema.outputs))
        weights = transferred(old, self.weights, new, new.initial_weights(seed), features, classes)
        own, scale = self.schema, schema.target_scale or 1
        output = (own.target_scale or 1) / scale, (own.target_offset - schema.target_offset) / scale
        return (
            rescaled(new, weights, _to_old_inputs(own, schema, features), output)
            if features
            else weights
        )


def _to_old_inputs(old: Schema, new: Schema, places: list[int | None]) -> NDArray[np.float64]:
    """For each feature, a and b in old = a·new + b. One whose scaling is very different is left."""
    pairs = np.array([[1.0, 0.0]] * len(places))
    for place, before in enumerate(places):
        if before is not None and (before in old.logged) == (place in new.logged):
            (offset, scale), (old_offset, old_scale) = _scaling(new, place), _scaling(old, before)
            pair = scale / old_scale, (offset - old_offset) / old_scale
            pairs[place] = pair if np.abs(pair).max() < MOST_RESCALING else pairs[place]
    return pairs.T


def _scaling(schema: Schema, place: int) -> tuple[float, float]:
    return (schema.offset[place], schema.scale[place]) if schema.offset else (0.0, 1.0)


def _check(schema: Schema, weights: Vector) -> None:
    names, scaling = schema.feature_names, np.array([*schema.offset, *schema.scale], float)
    is_sound = (
        schema.axis in range(len(schema.shape))
        and all(type(side) is int and side > 0 for side in schema.shape)
        and (schema.shape == (len(names),) if names else schema.shape)
        and all(isinstance(name, str) for name in (*names, *schema.classes, schema.label))
        and {len(schema.offset), len(schema.scale)} <= {0, 1, schema.shape[schema.axis]}
        and schema.benign in (None, *range(len(schema.classes)))
        and (schema.limit is None or schema.limit > 0)
        and all(schema.scale)
        and {*schema.logged} <= {*range(len(names))}
        and np.isfinite([schema.target_offset, schema.target_scale or 0]).all()
        and bool(schema.classes) != schema.is_regression
        and np.isfinite(scaling).all()
        and np.isfinite(weights).all()
    )
    if not is_sound:
        raise ValueError("the schema contradicts itself")
