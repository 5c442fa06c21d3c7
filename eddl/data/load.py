"""From settings to a data set. A worker imports this only if its data stays with it."""

import os.path
from dataclasses import replace
from pathlib import Path

import numpy as np

from eddl.data.community import population_of, share_of, synthetic
from eddl.data.dataset import Dataset, Entries
from eddl.data.download import NAMED_SETS
from eddl.data.formats import checked, read_for
from eddl.data.formats.plugin import read_loader
from eddl.data.population import Population, generate
from eddl.data.preprocessing import lasting, stratified, stratified_rows, with_scaling
from eddl.data.settings import DataSettings
from eddl.data.source import Purpose, Source
from eddl.data.table.names import class_key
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
    train, test = (
        Entries(each.features, is_even[each.labels]) for each in (dataset.train, dataset.test)
    )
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
    notes = list(source.notes)
    if source.test is None:
        split = lasting if source.grows else stratified
        train, test = split(source.entries, settings.test_fraction, settings.seed)
        if not (source.schema.feature_names or settings.loader):
            notes.append(f"Found no test files, so {len(test):,} of the images are held out.")
    else:
        train, test = source.entries, source.test
        for key in ("test_fraction",) if settings.loader else ("test_fraction", "seed"):
            require(
                key not in settings.changed(),
                f"data.{key} does not apply: {settings.loader or settings.path} has an official "
                "test split. Leave the setting out.",
            )
    untested = [source.schema.classes[c] for c in np.setdiff1d(train.labels, test.labels)]
    if untested:
        notes.append(f"These classes have no test rows: {listed(untested)}.")
    schema = with_scaling(source.schema, train)
    dataset = Dataset(settings.loader or settings.name, False, schema, train, test, tuple(notes))
    if not source.groups:
        return dataset
    groups = np.unique(source.groups, return_inverse=True)[1]
    splits = stratified_rows(source.entries.labels, settings.test_fraction, settings.seed)
    return replace(dataset, groups=tuple(groups[rows] for rows in splits))


def load_source(settings: DataSettings, one_class_will_do: bool = False, rank: int = 0) -> Source:
    """Read a file, a named set or a loader's rows, without splitting them."""
    named, purpose = NAMED_SETS.get(settings.name), Purpose(partial=one_class_will_do)
    if settings.loader:
        path = Path(f"data.loader={settings.loader} on rank {rank}")
        source = checked(read_loader(settings, rank, path, purpose), path, settings, purpose)
    else:
        path = _path(settings)
        source = read_for(purpose, path, settings)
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
        return generate(settings.seed), ()
    source = load_source(settings, rank=rank)
    return population_of(source, settings.seed), source.notes


def _community(settings: DataSettings, rank: int) -> Dataset:
    population, notes = load_population(settings, rank)
    share = share_of(population, settings)
    train, test = share.split(population, settings.seed)
    schema = with_scaling(population.schema, train)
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
