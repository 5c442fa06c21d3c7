"""From settings to a data set. Only the manager imports this."""

import os.path
from dataclasses import replace
from pathlib import Path

import numpy as np

from eddl.data import formats
from eddl.data.community import population_of, share_of
from eddl.data.dataset import Dataset
from eddl.data.named import NAMED_SETS
from eddl.data.population import Population, generate
from eddl.data.scaling import with_scaling
from eddl.data.settings import DataSettings
from eddl.data.source import Source
from eddl.data.split import stratified
from eddl.data.synthetic import synthetic
from eddl.data.table.columns import listed
from eddl.data.table.labels import class_key
from eddl.errors import require

_BENIGN_NAMES = {"benign", "goodware", "benignware"}


def load_dataset(settings: DataSettings) -> Dataset:
    """Generate, read or download the data, and split it."""
    if settings.community:
        return _community(settings)
    if settings.name == "synthetic":
        return synthetic(settings)
    source = load_source(settings)
    notes = list(source.notes)
    if source.test is None:
        train, test = stratified(source.entries, settings.test_fraction, settings.seed)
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


def load_source(settings: DataSettings) -> Source:
    """Read a file or a named set, without splitting it."""
    named = NAMED_SETS.get(settings.name)
    if settings.path is None:
        path = NAMED_SETS[settings.name].download(settings.name)
    else:
        # Unlike Path's method, this leaves a name such as ~draft.csv alone.
        path = Path(os.path.expanduser(settings.path))  # noqa: PTH111
    source = formats.read(path, settings)
    benign = settings.benign
    if named:
        source = named.adopt(source, settings.name, path)
        benign = benign or named.benign
    schema = replace(source.schema, benign=_benign(source.schema.classes, benign))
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


def _benign(classes: tuple[str, ...], name: str | None) -> int | None:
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
