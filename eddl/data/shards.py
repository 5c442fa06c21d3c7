"""Data that stays on its node: each node's own file, or its part of one data set."""

import os.path
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eddl.data.dataset import Dataset
from eddl.data.entries import Entries
from eddl.data.load import find_benign, load_dataset, load_source
from eddl.data.partition import divide
from eddl.data.reconcile import Description, class_places, conform, fits, reconcile
from eddl.data.schema import Schema
from eddl.data.settings import DataSettings
from eddl.data.split import stratified
from eddl.errors import require


@dataclass(frozen=True, eq=False)
class Shard:
    """A node's own file, in its own columns and classes."""

    description: Description
    train: Entries
    test: Entries
    notes: tuple[str, ...]

    def entries(self, common: Schema) -> Entries:
        return conform(self.train, self.description.schema, common)


def path_of(settings: DataSettings, rank: int, host: str) -> str:
    return str(settings.path).replace("{rank}", str(rank)).replace("{host}", host)


def read_shard(settings: DataSettings, path: str) -> Shard:
    """A node may well have one class only, and not the benign one."""
    source = load_source(replace(settings, path=path, benign=None), one_class_will_do=True)
    train, test = source.entries, source.test
    if test is None:
        train, test = stratified(train, settings.test_fraction, settings.seed)
    return Shard(Description.of(path, source.schema, train), train, test, source.notes)


def visible_shards(settings: DataSettings, paths: Mapping[int, str]) -> dict[int, Shard]:
    """Those whose path leads to a file on this machine. A path that recurs counts once."""
    ranks = {path: rank for rank, path in sorted(paths.items(), reverse=True)}
    found = {
        rank: read_shard(settings, path)
        for path, rank in reversed(ranks.items())
        if os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111 (leaves ~draft alone)
    }
    require(
        found,
        f"Rank 0 scores the model, but finds no data on its disk. Put a file at {paths[0]}.",
    )
    return found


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
    train, test = (
        _joined(
            [
                conform(getattr(each, split), each.description.schema, schema)
                for each in visible.values()
            ]
        )
        for split in ("train", "test")
    )
    notes = [f"{each.description.path}: {note}" for each in visible.values() for note in each.notes]
    scored = ", ".join(each.description.path for each in visible.values())
    notes.append(f"Scoring on the rows held out of {scored}.")
    return Dataset(
        settings.name, False, schema, train, test, tuple(notes), holdings=holdings, pooled=True
    )


def partitioned(
    settings: DataSettings, holders: Sequence[int], seed: int
) -> tuple[Dataset, dict[int, Entries]]:
    dataset, name = load_dataset(settings), settings.partition or "uniform"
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
    dataset = pooled(settings, descriptions, visible_shards(settings, paths), earlier)
    return dataset, {rank: shard.entries(dataset.schema) for rank, shard in shards.items()}


def _joined(parts: Sequence[Entries]) -> Entries:
    features, labels = ([getattr(part, name) for part in parts] for name in ("features", "labels"))
    return Entries(np.concatenate(features), np.concatenate(labels))
