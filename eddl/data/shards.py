"""Data that stays on its node: each node's own file, or its part of one data set.

Nodes with files of their own agree on one schema. Only names and totals leave a node for that.

The classes and the categories are all that occur on any node. The scaling is that of all training
rows together, less each node's own outliers. A resumed run checks only the columns and the classes,
and keeps the schema that it began with, even if a node is gone.

When one data set is divided, each node gets the same share of a class's test rows as it has of the
training rows, or under `by_group` the test rows of its groups.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from eddl.data.dataset import Dataset, Entries, strata_of
from eddl.data.load import find_benign, load_dataset, load_source, strata_names, vocabulary_of
from eddl.data.partition import divide, divide_alike
from eddl.data.scaling import Moments, Statistics, scaled_by, statistics_of, target_moments
from eddl.data.schema import Schema
from eddl.data.settings import DataSettings
from eddl.data.splits import stratified
from eddl.data.table.names import class_key
from eddl.errors import BadInput, listed, require


@dataclass(frozen=True)
class Description:
    """What a node tells rank 0 about its own data: names and totals, but no rows."""

    path: str
    schema: Schema
    counts: list[int]  # of its training rows, by class
    test_counts: list[int]
    statistics: list[Statistics]  # by feature, or by a tensor's channel
    target: Moments | None  # in regression
    vocabulary: int
    is_lazy: bool
    notes: Sequence[str]
    warnings: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "schema": self.schema.to_dict()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Description":
        statistics = [
            Statistics(Moments(*a), Moments(*b), *rest) for a, b, *rest in stored["statistics"]
        ]
        target = stored["target"] and Moments(*stored["target"])
        parsed = {
            "schema": Schema.from_dict(stored["schema"]),
            "statistics": statistics,
            "target": target,
        }
        return cls(**{**stored, **parsed})


def reconcile(nodes: Mapping[int, Description], settings: DataSettings) -> Schema:
    """Columns may come in any order, and a node may lack any class or category."""
    (first_rank, first), *_ = nodes.items()
    for rank, node in nodes.items():
        differences = [
            f"{verb} {listed([name for name in some if name not in others])}"
            for verb, some, others in (
                ("lacks the columns", _numeric(first.schema), {*_numeric(node.schema)}),
                ("also has the columns", _numeric(node.schema), {*_numeric(first.schema)}),
            )
            if not others.issuperset(some)
        ]
        if not differences and _shapes(node.schema) != _shapes(first.schema):
            differences = [f"has entries of shape {node.schema.shape}, not {first.schema.shape}"]
        require(
            not differences,
            f"Rank {rank}'s {node.path} does not match rank {first_rank}'s {first.path}: it "
            f"{' and '.join(differences)}. An empty column counts as lacking, as does one of text. "
            "Mend the files, or set data.columns or data.categorical.",
        )
    schemas = [node.schema for node in nodes.values()]
    classes = {class_key(name): name for schema in schemas for name in schema.classes}
    require(len(classes) != 1, f"All nodes have just the class {listed([*classes])}.")
    ordered = tuple(classes[key] for key in sorted(classes, key=lambda key: (_number(key), key)))
    if first.is_lazy:  # a Dataset's numbers are the user's, whose loss may depend on them
        ordered = max((schema.classes for schema in schemas), key=len)
        require(
            len(ordered) == len(classes),
            "The nodes' Datasets have other classes. Give all the same.",
        )
        return replace(first.schema, classes=ordered)
    names = tuple(dict.fromkeys(name for schema in schemas for name in schema.feature_names))
    categorical = tuple(dict.fromkeys(name for schema in schemas for name in schema.categorical))
    schema = replace(first.schema, classes=ordered, feature_names=names, categorical=categorical)
    # A tensor's channels have no names.
    known = [
        dict(zip(each.schema.feature_names or count(), each.statistics, strict=False))
        for each in nodes.values()
    ]
    keys = dict.fromkeys(key for own in known for key in own)
    pooled = [Statistics.pooled([own[key] for own in known if key in own]) for key in keys]
    targets = [node.target for node in nodes.values() if node.target]
    schema = replace(schema, shape=(len(names),)) if names else schema
    return scaled_by(schema, pooled, Moments.pooled(targets) if targets else None, settings)


def _numeric(schema: Schema) -> list[str]:
    return [column for column, value in schema.origins if value is None]


def _shapes(schema: Schema) -> tuple[Any, ...]:
    return () if schema.feature_names else (schema.shape, schema.target_shape)


def fits(own: Schema, common: Schema) -> bool:
    classes = {*map(class_key, own.classes)} <= {*map(class_key, common.classes)}
    return classes and (_shapes(own), {*_numeric(own)}) == (_shapes(common), {*_numeric(common)})


def class_places(own: Schema, common: Schema) -> list[int]:
    keys = [class_key(name) for name in common.classes]
    return [keys.index(class_key(name)) for name in own.classes]


def conform(entries: Entries, own: Schema, common: Schema) -> Entries:
    """A category that this node lacks is 0."""
    if own.feature_names != common.feature_names:
        places = {name: place for place, name in enumerate(own.feature_names)}
        padded = np.pad(entries.features, [(0, 0), (0, 1)])
        entries = Entries(
            padded.take([places.get(n, -1) for n in common.feature_names], 1), entries.labels
        )
    return entries.relabelled(class_places(own, common)) if own.classes else entries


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
    path, test_path = (
        each and each.replace("{rank}", str(rank)).replace("{host}", host)
        for each in (settings.path, settings.test_path)
    )
    own = replace(settings, path=path, test_path=test_path, benign=None, partition="own")
    source = load_source(own, one_class_will_do=True, rank=rank)
    name = f"{settings.loader}(rank={rank})" if settings.loader else str(path)
    schema, train, test = source.schema, source.entries, source.test
    if test is None:
        try:
            train, test = stratified(train, settings.test_fraction, settings.seed)
        except BadInput as error:
            raise BadInput(f"{name}: {error}") from error
    counts, test_counts = (
        np.bincount(each.labels, minlength=len(schema.classes)).tolist()
        if schema.has_one_class_a_row
        else [len(each)]
        for each in (train, test)
    )
    description = Description(
        name,
        schema,
        counts,
        test_counts,
        statistics_of(schema, train, settings.scaling),
        target_moments(schema, train),
        vocabulary_of(source),
        train.is_lazy,
        source.notes,
        source.warnings,
    )
    return Shard(description, train, test)


def _left_out(settings: DataSettings, rank: int) -> list[str]:
    """A note if there is a file for the first rank that the run lacks."""
    path = (settings.path or "").replace("{rank}", str(rank))
    is_there = path != (settings.path or "") and os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111
    return [f"No node reads {path}. To use it, set workers={rank} or more."] if is_there else []


def pooled(
    settings: DataSettings, nodes: Mapping[int, Description], earlier: Schema | None = None
) -> Dataset:
    """As rank 0 sees it: what each node holds, and no rows."""
    nodes = dict(sorted(nodes.items()))
    if earlier and all(fits(each.schema, earlier) for each in nodes.values()):
        schema = earlier  # a resumed run keeps its classes and scaling, whichever nodes are left
    else:
        schema = reconcile(nodes, settings)
    schema = replace(schema, benign=find_benign(schema.classes, settings.benign))
    holdings, test_holdings = {}, {}
    for rank, node in nodes.items():
        counts = np.array([node.counts, node.test_counts], np.int64)
        if schema.has_one_class_a_row:
            counts = np.zeros((2, len(schema.classes)), np.int64)
            counts[:, class_places(node.schema, schema)] = node.counts, node.test_counts
        holdings[rank], test_holdings[rank] = counts
    notes = dict.fromkeys(f"{each.path}: {note}" for each in nodes.values() for note in each.notes)
    notes |= dict.fromkeys(_left_out(settings, max(nodes) + 1))
    none = Entries(np.zeros((0, *schema.shape), np.uint8), np.zeros(0, np.int32))
    dataset = Dataset(settings.loader or settings.name, False, schema, none, none, tuple(notes))
    vocabularies = [node.vocabulary for node in nodes.values()]
    return replace(
        dataset,
        strata_names=() if schema.has_one_class_a_row else strata_names(1),
        holdings=holdings,
        test_holdings=test_holdings,
        pooled=True,
        warnings=tuple(dict.fromkeys(text for node in nodes.values() for text in node.warnings)),
        vocabulary=max(vocabularies) if all(vocabularies) else 0,
    )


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
        parts, known = divide(labels, len(holders), name, parameter, seed), dataset.train.labels
        tests = divide_alike(strata_of(known), parts, strata_of(dataset.test.labels, known))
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
