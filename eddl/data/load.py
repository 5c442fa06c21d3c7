"""From settings to a data set. A worker imports this only if its data stays with it."""

import os.path
from dataclasses import replace
from pathlib import Path

import numpy as np

from eddl.data import formats
from eddl.data.community import population_of, share_of, synthetic
from eddl.data.dataset import Dataset, Entries
from eddl.data.download import NAMED_SETS
from eddl.data.population import Population, generate
from eddl.data.preprocessing import lasting, stratified, with_scaling
from eddl.data.settings import DataSettings
from eddl.data.source import Source
from eddl.data.table.names import class_key
from eddl.errors import listed, require

_BENIGN_NAMES = {"benign", "goodware", "benignware"}


def load_dataset(settings: DataSettings) -> Dataset:
    """Generate, read or download the data, and split it."""
    dataset = _load(settings)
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


def _load(settings: DataSettings) -> Dataset:
    if settings.community:
        return _community(settings)
    if settings.name == "synthetic":
        return synthetic(settings)
    source = load_source(settings)
    notes = list(source.notes)
    if source.test is None:
        split = lasting if source.grows else stratified
        train, test = split(source.entries, settings.test_fraction, settings.seed)
        if not source.schema.feature_names:
            notes.append(f"Found no test files, so {len(test):,} of the images are held out.")
    else:
        train, test = source.entries, source.test
        for key in ("test_fraction", "seed"):
            require(
                key not in settings.changed(),
                f"data.{key} does not apply: {settings.path} has an official test split. "
                "Leave the setting out.",
            )
    untested = [source.schema.classes[c] for c in np.setdiff1d(train.labels, test.labels)]
    if untested:
        notes.append(f"These classes have no test rows: {listed(untested)}.")
    schema = with_scaling(source.schema, train)
    return Dataset(settings.name, False, schema, train, test, tuple(notes))


def load_source(settings: DataSettings, one_class_will_do: bool = False) -> Source:
    """Read a file or a named set, without splitting it."""
    named = NAMED_SETS.get(settings.name)
    if settings.path is None:
        path = NAMED_SETS[settings.name].download(settings.name)
    else:
        # Unlike Path's method, this leaves a name such as ~draft.csv alone.
        path = Path(os.path.expanduser(settings.path))  # noqa: PTH111
        require(
            path.exists() or not any(each in settings.path for each in ("{rank}", "{host}")),
            f"There is no {path}. Each node has a file of its own only under method=adaptive_tau, "
            "gosgd and edgegossip, with no other data.partition.",
        )
    source = formats.read(path, settings, one_class_will_do)
    benign = settings.benign
    if named:
        source = named.adopt(source, settings.name, path)
        benign = benign or (None if one_class_will_do else named.benign)
    schema = replace(source.schema, benign=find_benign(source.schema.classes, benign))
    return replace(source, schema=schema)


def load_population(settings: DataSettings) -> tuple[Population, tuple[str, ...]]:
    """All entries by group, and the reader's notes. An official test split is not among them."""
    if settings.name == "synthetic":
        return generate(settings.seed), ()
    source = load_source(settings)
    return population_of(source, settings.seed), source.notes


def _community(settings: DataSettings) -> Dataset:
    population, notes = load_population(settings)
    share = share_of(population, settings)
    train, test = share.split(population, settings.seed)
    schema = with_scaling(population.schema, train)
    notes = (*notes, *share.notes(population))
    return Dataset(settings.name, settings.name == "synthetic", schema, train, test, notes)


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
