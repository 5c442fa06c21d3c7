"""Data that stays on its node: each node's own file, or its part of one data set.

Nodes with files of their own agree on one schema. Only names and totals leave a node for that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eddl.data.dataset import Dataset, Entries, Schema
from eddl.data.load import find_benign, load_dataset, load_source
from eddl.data.partition import divide, divide_alike
from eddl.data.preprocessing import Moments, moments_of, scaled_by, stratified
from eddl.data.settings import DataSettings
from eddl.data.table.names import class_key
from eddl.errors import BadInput, listed, require


@dataclass(frozen=True)
class Description:
    """What a node tells rank 0 about its own data: names and totals, but no rows."""

    path: str
    schema: Schema
    counts: list[int]  # of its training rows, by class
    test_counts: list[int]
    moments: list[Moments]  # by column
    notes: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "schema": self.schema.to_dict()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Description":
        moments = [Moments(*each) for each in stored["moments"]]
        return cls(**{**stored, "schema": Schema.from_dict(stored["schema"]), "moments": moments})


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


@dataclass(frozen=True, eq=False)
class Shard:
    """A node's own file, in its own columns and classes."""

    description: Description
    train: Entries
    test: Entries

    def dataset(self, common: Schema) -> Dataset:
        own = self.description.schema
        train, test = (conform(each, own, common) for each in (self.train, self.test))
        return Dataset(self.description.path, False, common, train, test)


def read_shard(settings: DataSettings, rank: int, host: str) -> Shard:
    """A node may well have one class only, and not the benign one."""
    path = settings.path and settings.path.replace("{rank}", str(rank)).replace("{host}", host)
    own = replace(settings, path=path, benign=None, partition="own")
    source = load_source(own, one_class_will_do=True, rank=rank)
    name = f"{settings.loader}(rank={rank})" if settings.loader else str(path)
    schema, train, test = source.schema, source.entries, source.test
    if test is None:
        try:
            train, test = stratified(train, settings.test_fraction, settings.seed)
        except BadInput as error:
            raise BadInput(f"{name}: {error}") from error
    counts, test_counts = (
        np.bincount(each.labels, minlength=len(schema.classes)).tolist() for each in (train, test)
    )
    moments = moments_of(train) if schema.feature_names else []
    return Shard(Description(name, schema, counts, test_counts, moments, source.notes), train, test)


def pooled(
    settings: DataSettings, nodes: Mapping[int, Description], earlier: Schema | None = None
) -> Dataset:
    """As rank 0 sees it: what each node holds, and no rows."""
    nodes = dict(sorted(nodes.items()))
    if earlier and all(fits(each.schema, earlier) for each in nodes.values()):
        schema = earlier  # a resumed run keeps its classes and scaling, whichever nodes are left
    else:
        schema = reconcile(nodes)
    schema = replace(schema, benign=find_benign(schema.classes, settings.benign))
    holdings, test_holdings = {}, {}
    for rank, node in nodes.items():
        counts = np.zeros((2, len(schema.classes)), np.int64)
        counts[:, class_places(node.schema, schema)] = node.counts, node.test_counts
        holdings[rank], test_holdings[rank] = counts
    notes = dict.fromkeys(f"{each.path}: {note}" for each in nodes.values() for note in each.notes)
    none = Entries(np.zeros((0, *schema.shape), np.uint8), np.zeros(0, np.int32))
    dataset = Dataset(settings.loader or settings.name, False, schema, none, none, tuple(notes))
    return replace(dataset, holdings=holdings, test_holdings=test_holdings, pooled=True)


def partitioned(
    settings: DataSettings, holders: Sequence[int], seed: int, rank: int = 0
) -> tuple[Dataset, dict[int, Dataset]]:
    """The data set, which `rank` loads whole, and each holder's part of its training rows."""
    dataset, name = load_dataset(settings, rank), settings.partition or "uniform"
    labels = dataset.train.labels if dataset.strata is None else dataset.strata
    parameter = settings.shards if name == "shards" else settings.alpha
    if name == "by_group":
        parts, tests = (divide(each, len(holders), name, 0, seed) for each in dataset.groups)
    else:
        parts = divide(labels, len(holders), name, parameter, seed)
        tests = divide_alike(dataset.train.labels, parts, dataset.test.labels)
    if name == "full":
        tests = divide(dataset.test.labels, len(holders), name, 0, seed)
    held = dict(zip(holders, parts, strict=True))
    empty = [rank for rank, rows in held.items() if not len(rows)]
    remedy = "a larger data.alpha" if name == "dirichlet" else "another partition"
    require(
        not empty,
        f"data.partition={name} leaves ranks {empty} empty. Use fewer workers or {remedy}.",
    )
    train, none = dataset.train, dataset.test.none()
    own = {
        rank: replace(
            dataset, train=train if len(rows) == len(train) else train.take(rows), test=none
        )
        for rank, rows in held.items()
    }
    classes = len(dataset.strata_names or dataset.schema.classes)
    holdings = {rank: np.bincount(labels[rows], minlength=classes) for rank, rows in held.items()}
    return replace(
        dataset, holdings=holdings, test_parts=dict(zip(holders, tests, strict=True))
    ), own


def load_all(
    settings: DataSettings, holders: Sequence[int], seed: int, earlier: Schema | None = None
) -> tuple[Dataset, dict[int, Dataset]]:
    """In one process, where a node's host is named as on the testbed."""
    if not settings.is_own:
        return partitioned(settings, holders, seed)
    shards = {rank: read_shard(settings, rank, f"node{rank}") for rank in holders}
    dataset = pooled(settings, {rank: each.description for rank, each in shards.items()}, earlier)
    return dataset, {rank: shard.dataset(dataset.schema) for rank, shard in shards.items()}
