"""Test on a file of its own: `data.test_path`."""

import os.path
from dataclasses import replace
from pathlib import Path

import numpy as np

from eddl.data.formats import read_for
from eddl.data.scaling import with_scaling
from eddl.data.settings import DataSettings
from eddl.data.source import Purpose, Source
from eddl.data.table.names import class_key
from eddl.errors import listed, require


def with_test_file(source: Source, settings: DataSettings) -> Source:
    """It is read as for a model of the training file. Its new classes join the others."""
    path, schema = Path(os.path.expanduser(str(settings.test_path))), source.schema  # noqa: PTH111
    like = with_scaling(schema, source.entries, settings)
    own = DataSettings(
        "file", str(path), groups=settings.groups, encoding=settings.encoding, task=settings.task
    )
    other = read_for(Purpose("optional", partial=True, like=like), path, own)
    require(other.schema.label, f"{path} has no label. Call it '{schema.label}', as in training.")
    require(
        other.schema.shape == schema.shape,
        f"{path} has entries of shape {other.schema.shape}, and training has {schema.shape}.",
    )
    test, names = other.test or other.entries, {class_key(name): name for name in schema.classes}
    if not schema.is_regression:
        require(
            names.keys() & map(class_key, other.schema.classes),
            f"The classes of {path}, {listed(other.schema.classes)}, are not those of training: "
            f"{listed(schema.classes)}.",
        )
        keys = [class_key(name) for name in other.schema.classes]
        names |= {k: n for k, n in zip(keys, other.schema.classes, strict=True) if k not in names}
        test = test.relabelled([list(names).index(key) for key in keys])
    kind = np.result_type(source.entries.features, test.features)
    train, test = source.entries.as_type(kind), test.as_type(kind)
    notes = (*source.notes, *(f"{path.name}: {note}" for note in other.notes))
    schema, groups = replace(schema, classes=tuple(names.values())), source.groups + other.groups
    return replace(source, schema=schema, entries=train, test=test, notes=notes, groups=groups)
