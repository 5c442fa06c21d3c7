"""One schema for nodes that each read a file of their own. Only names and totals leave a node."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eddl.data.entries import Entries
from eddl.data.scaling import Moments, moments_of, scaled_by
from eddl.data.schema import Schema
from eddl.data.table.labels import class_key
from eddl.errors import listed, require


@dataclass(frozen=True)
class Description:
    path: str
    schema: Schema
    counts: list[int]  # of its training rows, by class
    moments: list[Moments]  # by column

    @classmethod
    def of(cls, path: str, schema: Schema, train: Entries) -> "Description":
        counts = np.bincount(train.labels, minlength=len(schema.classes)).tolist()
        return cls(path, schema, counts, moments_of(train) if schema.feature_names else [])

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "schema": self.schema.to_dict()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Description":
        moments = [Moments(*each) for each in stored["moments"]]
        return cls(stored["path"], Schema.from_dict(stored["schema"]), stored["counts"], moments)


def reconcile(nodes: Mapping[int, Description]) -> Schema:
    """Columns may come in any order, and a node may lack any class."""
    (first_rank, first), *_ = nodes.items()
    names = first.schema.feature_names
    for rank, node in nodes.items():
        own = node.schema.feature_names
        differences = [
            f"{verb} the columns {listed([name for name in some if name not in others])}"
            for verb, some, others in (("lacks", names, {*own}), ("also has", own, {*names}))
            if not others.issuperset(some)
        ]
        if not differences and node.schema.shape != first.schema.shape:
            differences = [f"has entries of shape {node.schema.shape}, not {first.schema.shape}"]
        require(
            not differences,
            f"Rank {rank}'s {node.path} does not match rank {first_rank}'s {first.path}: it "
            f"{' and '.join(differences)}. An empty column counts as lacking. Mend the files, "
            "or set data.columns.",
        )
    classes = {class_key(name): name for node in nodes.values() for name in node.schema.classes}
    require(len(classes) > 1, f"All nodes have just the class {listed([*classes])}.")
    ordered = tuple(classes[key] for key in sorted(classes, key=lambda key: (_number(key), key)))
    columns = [
        dict(zip(each.schema.feature_names, each.moments, strict=True)) for each in nodes.values()
    ]
    pooled = [Moments.pooled([each[name] for each in columns]) for name in names]
    return scaled_by(replace(first.schema, classes=ordered), pooled)


def fits(own: Schema, common: Schema) -> bool:
    classes = {*map(class_key, own.classes)} <= {*map(class_key, common.classes)}
    return classes and (own.shape, {*own.feature_names}) == (common.shape, {*common.feature_names})


def class_places(own: Schema, common: Schema) -> list[int]:
    keys = [class_key(name) for name in common.classes]
    return [keys.index(class_key(name)) for name in own.classes]


def conform(entries: Entries, own: Schema, common: Schema) -> Entries:
    features = entries.features
    if own.feature_names != common.feature_names:
        places = {name: place for place, name in enumerate(own.feature_names)}
        features = np.ascontiguousarray(features[:, [places[n] for n in common.feature_names]])
    return Entries(features, np.array(class_places(own, common), np.int32)[entries.labels])


def _number(key: str) -> float:
    try:
        return float(key)
    except ValueError:
        return float("inf")
