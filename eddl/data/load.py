"""From settings to a data set. A worker imports this only if its data stays with it."""

import os.path
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from eddl.data.community import population_of, share_of, synthetic
from eddl.data.dataset import Dataset, Entries, blocks_of, strata_of
from eddl.data.download import NAMED_SETS
from eddl.data.formats import checked, read_for
from eddl.data.formats.plugin import read_loader
from eddl.data.population import Population, generate
from eddl.data.scaling import with_scaling
from eddl.data.schema import Schema
from eddl.data.settings import DataSettings
from eddl.data.source import Purpose, Source
from eddl.data.splits import lasting, stratified, stratified_rows
from eddl.data.table.names import class_key
from eddl.data.testing_file import with_test_file
from eddl.errors import listed, require

_BENIGN_NAMES = {"benign", "goodware", "benignware"}


def load_dataset(settings: DataSettings, rank: int = 0) -> Dataset:
    """Generate, read or download the data, and split it."""
    dataset = _load(settings, rank)
    return _even_or_odd(dataset) if settings.even_odd else dataset


def _even_or_odd(dataset: Dataset) -> Dataset:
    classes = dataset.schema.classes
    require(
        all(name.isdecimal() for name in classes),
        f"data.even_odd needs classes that are whole numbers, not {listed(list(classes))}.",
    )
    is_even = np.array([int(name) % 2 == 0 for name in classes], np.int32)
    train, test = dataset.train.relabelled(is_even), dataset.test.relabelled(is_even)
    schema = replace(dataset.schema, classes=("odd", "even"), benign=None)
    return replace(
        dataset,
        schema=schema,
        train=train,
        test=test,
        strata=dataset.train.labels,
        strata_names=classes,
    )


def _load(settings: DataSettings, rank: int) -> Dataset:
    if settings.community:
        return _community(settings, rank)
    if settings.name == "synthetic":
        return synthetic(settings)
    source = load_source(settings, rank=rank)
    notes, schema, is_official = list(source.notes), source.schema, source.test is not None
    if source.test is None:
        split = lasting if source.grows else stratified
        train, test = split(source.entries, settings.test_fraction, settings.seed)
        if len(schema.shape) == 3 and not settings.loader:
            notes.append(f"Found no test files, so {len(test):,} of the images are held out.")
    else:
        train, test = source.entries, source.test
        for key in ("test_fraction",) if settings.loader else ("test_fraction", "seed"):
            require(
                key not in settings.changed(),
                f"data.{key} does not apply: {settings.loader or settings.path} has an official "
                "test split, or data.test_path gives it one. Leave the setting out.",
            )
    if schema.categorical:
        schema, train, test = _without_unseen(schema, train, test, notes)
    if schema.has_one_class_a_row:
        for lack, some, others in ("no test", train, test), ("only test", test, train):
            if names := [schema.classes[c] for c in np.setdiff1d(some.labels, others.labels)]:
                notes.append(f"These classes have {lack} rows: {listed(names)}.")
    dataset = Dataset(
        settings.loader or settings.name,
        False,
        with_scaling(schema, train, settings),
        train,
        test,
        tuple(notes),
        warnings=source.warnings,
        vocabulary=vocabulary_of(source),
    )
    if not schema.has_one_class_a_row:
        strata = strata_of(train.labels)
        dataset = replace(dataset, strata=strata, strata_names=strata_names(strata.max() + 1))
    if not source.groups:
        return dataset
    groups = np.unique(source.groups, return_inverse=True)[1]
    if is_official:
        return replace(dataset, groups=(groups[: len(train)], groups[len(train) :]))
    splits = stratified_rows(source.entries.labels, settings.test_fraction, settings.seed)
    return replace(dataset, groups=tuple(groups[rows] for rows in splits))


def strata_names(count: int) -> tuple[str, ...]:
    return tuple(f"bin {place + 1} of {count}" for place in range(count)) if count > 1 else ("all",)


def vocabulary_of(source: Source) -> int:
    """One more than the largest feature, if all are whole numbers from 0 and no category."""
    if source.entries.is_lazy or source.schema.categorical or len(source.schema.shape) > 2:
        return source.vocabulary
    arrays = [each.features for each in (source.entries, source.test) if each]
    blocks = (block for each in arrays for block in blocks_of(each))
    are_whole = all(each.dtype == np.uint8 or (each == np.abs(each) // 1).all() for each in blocks)
    return int(max(each.max() for each in arrays)) + 1 if are_whole else 0


def _without_unseen(
    schema: Schema, train: Entries, test: Entries, notes: list[str]
) -> tuple[Schema, Entries, Entries]:
    """A category that only test rows have would meet weights that were never trained."""
    is_kept = np.array([value is None for _, value in schema.origins]) | train.features.any(axis=0)
    if is_kept.all() or not is_kept.any():
        return schema, train, test
    unseen = list(compress(schema.feature_names, ~is_kept))
    notes.append(f"Only test rows have {listed(unseen)}, so there it counts as missing.")
    names = tuple(compress(schema.feature_names, is_kept))
    schema = replace(schema, shape=(len(names),), feature_names=names)
    schema = replace(
        schema, categorical=tuple(c for c in schema.categorical if c in schema.columns)
    )
    train = Entries(train.features.compress(is_kept, 1), train.labels)
    return schema, train, Entries(test.features.compress(is_kept, 1), test.labels)


def load_source(settings: DataSettings, one_class_will_do: bool = False, rank: int = 0) -> Source:
    """Read a file, a named set or a loader's rows, without splitting them."""
    named, purpose = NAMED_SETS.get(settings.name), Purpose(partial=one_class_will_do)
    if settings.loader:
        path = Path(f"data.loader={settings.loader} on rank {rank}")
        source = checked(read_loader(settings, rank, path, purpose), path, settings, purpose)
    else:
        path = _path(settings)
        source = read_for(purpose, path, settings)
        source = with_test_file(source, settings) if settings.test_path else source
    if settings.scaling == "standard" and source.entries.features.dtype == np.float64:
        test = source.test and source.test.as_type(np.float32)
        source = replace(source, entries=source.entries.as_type(np.float32), test=test)
    benign = settings.benign
    if named:
        source = named.adopt(source, settings.name, path)
        benign = benign or (None if one_class_will_do else named.benign)
    schema = replace(source.schema, benign=find_benign(source.schema.classes, benign))
    return replace(source, schema=schema)


def _path(settings: DataSettings) -> Path:
    if settings.path is None:
        return NAMED_SETS[settings.name].download(settings.name)
    # Unlike Path's method, this leaves a name such as ~draft.csv alone.
    path = Path(os.path.expanduser(settings.path))  # noqa: PTH111
    require(
        path.exists() or not settings.path_is_templated,
        f"There is no {path}. Each node has a file of its own only under data.partition=own.",
    )
    return path


def load_population(settings: DataSettings, rank: int = 0) -> tuple[Population, tuple[str, ...]]:
    """All entries by group, and the reader's notes. An official test split is not among them."""
    if settings.name == "synthetic":
        return generate(settings), ()
    source = load_source(settings, rank=rank)
    return population_of(source, settings.seed), source.notes


def _community(settings: DataSettings, rank: int) -> Dataset:
    population, notes = load_population(settings, rank)
    share = share_of(population, settings)
    train, test = share.split(population, settings.seed)
    schema = with_scaling(population.schema, train, settings)
    notes = (*notes, *share.notes(population))
    name = settings.loader or settings.name
    return Dataset(name, name == "synthetic", schema, train, test, notes)


def find_benign(classes: tuple[str, ...], name: str | None) -> int | None:
    """Only a name tells: public tables use both 0 and 1 for benign."""
    keys = [class_key(label) for label in classes]
    if name is None:
        found = _BENIGN_NAMES.intersection(keys)
        return keys.index(found.pop()) if len(found) == 1 else None
    require(
        class_key(name) in keys,
        f"data.benign={name} is not a class. Choose one of {listed(list(classes))}.",
    )
    return keys.index(class_key(name))
