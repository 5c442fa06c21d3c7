"""Data that stays on its node: each node's own file, or its part of one data set.

Nodes with files of their own agree on one schema. Only names and totals leave a node for that.
"""

import os.path
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from eddl.data.dataset import Dataset, Entries, Schema
from eddl.data.load import find_benign, load_dataset, load_source
from eddl.data.partition import divide
from eddl.data.preprocessing import Moments, moments_of, scaled_by, stratified
from eddl.data.settings import DataSettings
from eddl.data.table.names import class_key
from eddl.errors import BadInput, EddlError, listed, require


@dataclass(frozen=True)
class Description:
    """What a node tells rank 0 about its own data: names and totals, but no rows."""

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


@dataclass(frozen=True, eq=False)
class Shard:
    """A node's own file, in its own columns and classes."""

    description: Description
    train: Entries
    test: Entries
    notes: tuple[str, ...]

    def entries(self, common: Schema) -> Entries:
        return conform(self.train, self.description.schema, common)


class NodePath(NamedTuple):
    """The place of a node's own rows: its rank, and `data.path` as it reads there."""

    rank: int
    path: str | None


def path_of(settings: DataSettings, rank: int, host: str) -> NodePath:
    path = settings.path and settings.path.replace("{rank}", str(rank)).replace("{host}", host)
    return NodePath(rank, path)


def read_shard(settings: DataSettings, node: NodePath) -> Shard:
    """A node may well have one class only, and not the benign one."""
    own = replace(settings, path=node.path, benign=None, partition="own")
    source = load_source(own, one_class_will_do=True, rank=node.rank)
    name = f"{settings.loader}(rank={node.rank})" if settings.loader else str(node.path)
    train, test = source.entries, source.test
    if test is None:
        try:
            train, test = stratified(train, settings.test_fraction, settings.seed)
        except BadInput as error:
            raise BadInput(f"{name}: {error}") from error
    return Shard(Description.of(name, source.schema, train), train, test, source.notes)


def visible_shards(
    settings: DataSettings, paths: Mapping[int, NodePath], known: Mapping[int, Shard] | None = None
) -> dict[int, Shard]:
    """Those whose path leads to a file on this machine. A path that recurs counts once.

    A loader is called for rank 0 alone, unless only the other ranks have files here.
    """
    first = {node.path: rank for rank, node in sorted(paths.items(), reverse=True)}
    ranks = [
        rank
        for path, rank in reversed(first.items())
        if path and os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111 (leaves ~draft)
    ]
    if settings.loader and (0 in ranks or not ranks):
        ranks = [0]
    require(
        ranks,
        f"Rank 0 scores the model, but finds no data on its disk. Put a file at {paths[0].path}.",
    )
    try:
        return {
            rank: (known or {}).get(rank) or read_shard(settings, paths[rank]) for rank in ranks
        }
    except EddlError as error:
        if settings.loader:
            error.args = (f"{error}\nRank 0 needs rows of its own, to score the model on.",)
        raise


def pooled(
    settings: DataSettings,
    holders: Mapping[int, Description],
    visible: Mapping[int, Shard],
    earlier: Schema | None = None,
) -> Dataset:
    """As rank 0 sees it: what each node holds, and the rows of the files on its own disk."""
    descriptions = {rank: shard.description for rank, shard in visible.items()} | dict(holders)
    if earlier and all(fits(each.schema, earlier) for each in descriptions.values()):
        schema = earlier  # a resumed run keeps its classes and scaling, whichever nodes are left
    else:
        schema = reconcile(dict(sorted(descriptions.items())))
    schema = replace(schema, benign=find_benign(schema.classes, settings.benign))
    holdings = {}
    for rank, node in holders.items():
        holdings[rank] = np.zeros(len(schema.classes), np.int64)
        holdings[rank][class_places(node.schema, schema)] = node.counts
    shards = visible.values()
    train = Entries.joined([each.entries(schema) for each in shards])
    test = Entries.joined([conform(each.test, each.description.schema, schema) for each in shards])
    notes = [f"{each.description.path}: {note}" for each in shards for note in each.notes]
    scored = ", ".join(each.description.path for each in shards)
    notes.append(f"Scoring on the rows held out of {scored}.")
    name = settings.loader or settings.name
    return Dataset(name, False, schema, train, test, tuple(notes), holdings=holdings, pooled=True)


def partitioned(
    settings: DataSettings, holders: Sequence[int], seed: int, rank: int = 0
) -> tuple[Dataset, dict[int, Entries]]:
    """The data set, which `rank` loads whole, and each holder's part of it."""
    dataset, name = load_dataset(settings, rank), settings.partition or "uniform"
    labels = dataset.train.labels if dataset.strata is None else dataset.strata
    parts = dict(
        zip(holders, divide(labels, len(holders), name, settings.alpha, seed), strict=True)
    )
    empty = [rank for rank, rows in parts.items() if not len(rows)]
    remedy = "a larger data.alpha" if name == "dirichlet" else "another partition"
    require(
        not empty,
        f"data.partition={name} leaves ranks {empty} empty. Use fewer workers or {remedy}.",
    )
    whole = len(dataset.train)
    entries = {
        rank: dataset.train if len(rows) == whole else dataset.train.take(rows)
        for rank, rows in parts.items()
    }
    classes = len(dataset.strata_names or dataset.schema.classes)
    holdings = {rank: np.bincount(labels[rows], minlength=classes) for rank, rows in parts.items()}
    return replace(dataset, holdings=holdings), entries


def load_all(
    settings: DataSettings, holders: Sequence[int], seed: int, earlier: Schema | None = None
) -> tuple[Dataset, dict[int, Entries]]:
    """In one process, where a node's host is named as on the testbed."""
    if not settings.is_own:
        return partitioned(settings, holders, seed)
    paths = {rank: path_of(settings, rank, f"node{rank}") for rank in (0, *holders)}
    shards = {rank: read_shard(settings, paths[rank]) for rank in holders}
    descriptions = {rank: shard.description for rank, shard in shards.items()}
    dataset = pooled(settings, descriptions, visible_shards(settings, paths, shards), earlier)
    return dataset, {rank: shard.entries(dataset.schema) for rank, shard in shards.items()}
