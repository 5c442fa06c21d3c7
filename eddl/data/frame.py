"""From arrays of numbers to entries, by the same rules as from rows of cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from eddl.data.entries import Entries
from eddl.data.limits import require_within
from eddl.data.purpose import Purpose
from eddl.data.settings import DataSettings
from eddl.data.source import Source
from eddl.data.table.collector import Collector
from eddl.data.table.header import Header, unique_names
from eddl.data.table.rows import Row, sample_of
from eddl.errors import require

_BLOCK_CELLS = 1_000_000


@dataclass(frozen=True)
class Frame:
    names: list[str]
    values: Any  # (rows, names): an array, an HDF5 dataset or, if sparse, a CSR array
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # one column, or none
    ids: Mapping[str, Sequence[str]] = field(default_factory=dict)
    sparse: bool = False  # it names only what an entry has, so any other feature is 0
    test_rows: int = 0  # the last ones, if they are an official test split
    may_hold_label: bool = False  # among its values


def read_frame(frame: Frame, path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    rows, width = frame.values.shape
    require(settings.groups is None, f"data.groups needs a table, which {path} is not.")
    labels = next(iter(frame.labels.values()), None)
    cells = (
        Row(row + 1, [*map(_cell, frame.values[row].tolist()), *([labels[row]] if labels else [])])
        for row in range(0 if frame.sparse else rows)
    )
    names, notes = unique_names([*frame.names, *frame.labels])
    header = Header(names, None, sample_of(cells), notes, frame.sparse)
    header = replace(header, label=width if labels else None, declares=not frame.may_hold_label)
    collector = Collector(header, path, settings, purpose, ",")
    label, places = collector.columns.label, collector.columns.features
    require(width not in places, f"{path} has labels of its own. Leave out data.label.")
    require_within(rows * len(places), purpose.most_cells, "cells", path)
    step = max(1, _BLOCK_CELLS // max(1, len(places) if frame.sparse else width))
    for start in range(0, rows, step):
        block = frame.values[start : min(rows, start + step)]
        if label is None or label == width:
            own = (
                labels[start : start + step] if labels and label == width else [""] * block.shape[0]
            )
        else:
            own = [_cell(value) for value in _dense(block[:, [label]])[:, 0].tolist()]
        kept = [row for row, cell in enumerate(own) if collector.admit(cell, start + row + 1)]
        collector.features.add_values(_dense(block[:, places])[kept], [start + r + 1 for r in kept])
    source = replace(collector.finish(), sparse=frame.sparse)
    if frame.ids:
        source = replace(source, ids=frame.ids)
    if frame.test_rows:
        last = rows - frame.test_rows
        cut = last - sum(row <= last for row in collector.unlabelled)
        features, codes = source.entries.features, source.entries.labels
        train, test = Entries(features[:cut], codes[:cut]), Entries(features[cut:], codes[cut:])
        require(len(train) and len(test), f"A split of {path} has no labels. Mend the file.")
        source = replace(source, entries=train, test=test)
    return source


def _cell(value: float) -> str:
    return str(int(value)) if float(value).is_integer() else str(value)


def _dense(block: Any) -> Any:
    return block if isinstance(block, np.ndarray) else block.toarray()
