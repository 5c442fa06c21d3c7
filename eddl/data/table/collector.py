"""From rows of cells or arrays of numbers to entries, by the same rules for every format."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.data.dataset import Entries, Schema, compact
from eddl.data.settings import DataSettings
from eddl.data.source import TRAINING, Purpose, Source, require_within
from eddl.data.table.cells import LARGEST, Notation, tidy
from eddl.data.table.columns import choose_columns
from eddl.data.table.header import Header, Row, sample_of, unique_names
from eddl.data.table.names import (
    _spelling,
    _value,
    class_key,
    class_order,
    is_unlabelled,
)
from eddl.errors import BadInput, listed, require

_MOST_FRACTIONAL_CLASSES = 20

_TEXT_BLOCK_CELLS = 30_000

_BLOCK_CELLS = 1_000_000


class Labels:
    """A collector of a label column, a row at a time. One with no name only counts the rows."""

    def __init__(self, column: str, path: Path) -> None:
        self.column = column
        self._path = path
        self._codes: dict[str, int] = {}
        self._first_rows: list[int] = []
        self._rows = array("i")

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, cell: str, row: int) -> None:
        if cell not in self._codes:
            self._codes[cell] = len(self._codes)
            self._first_rows.append(row)
        self._rows.append(self._codes[cell])

    def last_is_cut_short(self) -> bool:
        """Whether the last label is new, and is the start of another."""
        *others, last = self._codes
        is_new = self._rows.index(len(others)) == len(self._rows) - 1
        return is_new and _value(last) is None and any(o.startswith(last) for o in others)

    def finish(self, checked: bool = True) -> tuple[tuple[str, ...], NDArray[np.int32], list[str]]:
        """The classes in order, each row's class, and notes."""
        codes = np.asarray(self._rows)
        if not self.column:
            return (), np.zeros(len(codes), np.int32), []
        keys = [class_key(cell) for cell in self._codes]
        spellings: dict[str, Counter[str]] = {}
        for key, cell, count in zip(keys, self._codes, np.bincount(codes).tolist(), strict=True):
            spellings.setdefault(key, Counter())[_spelling(cell)] += count
        if checked:
            sizes = {key: seen.total() for key, seen in spellings.items()}
            self._require_classes({key: _value(key) for key in spellings}, sizes, keys)

        order = sorted(spellings, key=class_order)
        places = {key: place for place, key in enumerate(order)}
        classes = tuple(spellings[key].most_common(1)[0][0] for key in order)
        notes = [
            f"Read {listed(list(seen))} as one class."
            for seen in spellings.values()
            if len(seen) > 1
        ]
        return classes, np.array([places[key] for key in keys], np.int32)[codes], notes

    def _require_classes(
        self, values: dict[str, float | None], sizes: dict[str, int], keys: list[str]
    ) -> None:
        rows = len(self._rows)
        fractional = any(value is not None and value % 1 for value in values.values())
        require(
            (rows < 10 or len(values) <= rows / 2)
            and not (fractional and len(values) > _MOST_FRACTIONAL_CLASSES),
            f"The label '{self.column}' of {self._path} has {len(values):,} different values in "
            f"{rows:,} rows, so it is {'a measurement' if fractional else 'an id or a quantity'}, "
            "not a class. Set data.label=COLUMN.",
        )
        words = [key for key, value in values.items() if value is None]
        stray = sum(sizes[word] for word in words)
        if words and len(values) - len(words) > 1 and stray <= max(1, rows / 100):
            code = keys.index(words[0])
            raise BadInput(
                f"{self._path}, row {self._first_rows[code]}, column '{self.column}': the label "
                f"{list(self._codes)[code]!r} is text among numbers. Mend it or delete the row."
            )


class Features:
    """A collector of feature cells, a row at a time. It holds only one block of them as text."""

    def __init__(
        self, names: list[str], notation: Notation, path: Path, purpose: Purpose = TRAINING
    ) -> None:
        self._names = names
        self.notation = notation
        self._path = path
        self._purpose = purpose
        self._cells: list[str] = []
        self._rows: list[int] = []
        self._count = 0
        self._blocks: list[NDArray[Any]] = []
        self._gaps: list[NDArray[np.uint8]] = []  # a bit a cell, as uint8 has no NaN
        self._gap_counts = np.zeros(len(names), np.int64)

    def add(self, cells: Sequence[str], row: int) -> None:
        self._cells += cells
        self._rows.append(row)
        if len(self._cells) >= _TEXT_BLOCK_CELLS:
            self._convert()

    def add_values(self, values: NDArray[Any], rows: Sequence[int]) -> None:
        """Rows that are numbers already, with NaN for a gap."""
        self._count += len(rows)
        width = len(self._purpose.like.feature_names if self._purpose.like else self._names)
        require_within(self._count * width, self._purpose.most_cells, "cells", self._path)
        if values.dtype.kind == "f":
            for row, column in np.argwhere(np.abs(values) > np.float64(LARGEST))[:1]:
                raise self._error(rows[row], column, f"{values[row, column]} is too large")
        gaps = np.isnan(values)
        values[gaps] = 0
        self._blocks.append(compact(values))
        self._gaps.append(np.packbits(gaps, axis=1))
        self._gap_counts += gaps.sum(axis=0)

    def finish(self) -> tuple[tuple[str, ...], NDArray[Any], list[str]]:
        """The columns' names, their values with the gaps filled in, and notes."""
        self._convert()
        values, gaps = np.concatenate(self._blocks), np.concatenate(self._gaps)
        self._blocks.clear()
        names, like = np.array(self._names, object), self._purpose.like
        empty = (self._gap_counts == len(values)) & (like is None)
        patchy = (self._gap_counts > 0) & ~empty
        require(
            not (empty.any() and empty.all()),
            f"The feature columns of {self._path} are empty. Fill them in.",
        )
        # A prediction must not depend on the other rows of its file.
        means = dict(zip(like.feature_names, like.offset, strict=False)) if like else {}
        if means and patchy.any():
            values = values.astype(np.float32)

        # People leave a cell empty for "no", so a 0/1 column keeps its zeros.
        surely_flags = (values.dtype == np.uint8) & (values.max(axis=0, initial=0) <= 1)
        for column in np.flatnonzero(patchy & ~surely_flags):
            missing = np.unpackbits(gaps[:, [column // 8]], axis=1)[:, column % 8].astype(bool)
            present = values[~missing, column]
            if means:
                values[missing, column] = means[names[column]]
            elif not np.isin(present, (0, 1)).all():
                values[missing, column] = np.quantile(present, 0.5, method="lower")

        notes = []
        if patchy.any():
            notes.append(
                f"Filled in missing cells, {self._gap_counts[patchy].sum():,} in all, with 0 in a "
                f"0/1 column and else the {'mean of training' if means else 'median'}: "
                f"{listed(names[patchy].tolist())}."
            )
        if not means and (zeroed := patchy & (self._gap_counts == len(values))).any():
            notes.append(
                f"These have no value at all, so they are 0: {listed(names[zeroed].tolist())}."
            )
        if empty.any():
            notes.append(f"Left out as empty: {listed(names[empty].tolist())}.")
            values = values.compress(~empty, axis=1)
        if like and len(names) < len(like.feature_names):  # a sparse file names only some
            whole = np.zeros((len(values), len(like.feature_names)), values.dtype)
            whole[:, np.isin(like.feature_names, self._names)] = values
            return like.feature_names, whole, notes
        return tuple(names[~empty].tolist()), values, notes

    def _convert(self) -> None:
        if not self._rows:
            return
        try:
            values = self.notation.numbers(self._cells)
        except ValueError:
            self._blame()
            raise
        self.add_values(values.reshape(-1, len(self._names)), self._rows)
        self._cells, self._rows = [], []

    def _blame(self) -> None:
        """Name the block's first bad cell."""
        for cell in dict.fromkeys(self._cells):
            try:
                self.notation.number(cell)
            except ValueError as error:
                row, column = divmod(self._cells.index(cell), len(self._names))
                raise self._error(self._rows[row], column, f"{cell[:40]!r} {error}") from None

    def _error(self, row: int, column: int, fault: str) -> BadInput:
        name = self._names[column]
        otherwise = "" if self._purpose.like else f", or leave the column out with data.drop={name}"
        return BadInput(
            f"{self._path}, row {row}, column '{name}': {fault}. Mend the cell{otherwise}."
        )


class Collector:
    """A collector of a table's rows. The header's sample decides the layout that all must fit."""

    def __init__(
        self, header: Header, path: Path, settings: DataSettings, purpose: Purpose, separator: str
    ) -> None:
        self._header, self._path, self._purpose = header, path, purpose
        for row in header.body:
            self._require_width(row)
        self.columns = columns = choose_columns(header, settings, path, purpose)
        self._pick = _picker(columns.features)
        cells = chain.from_iterable(self._pick(row.cells) for row in header.body)
        self.features = Features(columns.names, Notation.of(cells, separator), path, purpose)
        self.labels = Labels("" if columns.label is None else header.names[columns.label], path)
        self.unlabelled: list[int] = []
        self._repeated: list[int] = []
        self._groups: list[str] = []
        self._ids: list[str] = []

    def add(self, row: Row) -> None:
        self._require_width(row)
        header, columns = self._header, self.columns
        if header.row and row.cells == header.row.cells:  # files joined end to end
            self._repeated.append(row.number)
        elif self.admit("" if columns.label is None else row.cells[columns.label], row.number):
            self.features.add(self._pick(row.cells), row.number)
            if columns.groups is not None:
                cell = row.cells[columns.groups]
                self._groups.append("" if is_unlabelled(cell) else tidy(cell))
            if columns.id is not None:
                self._ids.append(row.cells[columns.id].strip())

    def admit(self, label: str, row: int) -> bool:
        """Take a row's label, unless it should have one and has none."""
        if self.columns.label is not None and is_unlabelled(label):
            self.unlabelled.append(row)
            return False
        self.labels.add(label, row)
        return True

    def require_rows(self) -> None:
        require(
            len(self.labels) or not self.unlabelled,
            f"The label '{self.labels.column}' of {self._path} is empty. Set data.label=COLUMN.",
        )
        require(len(self.labels), f"{self._path} has no entries. Check that it was copied whole.")

    def finish(self) -> Source:
        self.require_rows()
        header, columns = self._header, self.columns
        names, values, feature_notes = self.features.finish()
        # A label that was only guessed must at least look like one.
        classes, codes, label_notes = self.labels.finish(
            checked=columns.label_is_guessed or not self._purpose.partial
        )
        notes = header.notes + columns.notes + feature_notes + label_notes
        left_out = [("repeat the header", self._repeated), ("have no label", self.unlabelled)]
        for why, numbers in left_out:
            if numbers:
                notes.append(f"Left out rows that {why}: {len(numbers):,}, first row {numbers[0]}.")
        return Source(
            Schema((len(names),), names, self.labels.column, classes),
            Entries(values, codes),
            notes=tuple(notes),
            groups=tuple(self._groups),
            ids={} if columns.id is None else {header.names[columns.id]: self._ids},
        )

    def _require_width(self, row: Row) -> None:
        cells, width = len(row.cells), len(self._header.names)
        if cells < width:
            remedy = "Mend or delete the row, or copy the file again if it is truncated."
        elif cells > width and "".join(row.cells[width:]).strip():
            remedy = "Mend the row: a cell that holds the separator needs quotation marks."
        else:
            return
        raise BadInput(
            f"{self._path}, row {row.number}: expected {width} cells, found {cells}. {remedy}"
        )


def _picker(places: list[int]) -> Callable[[list[str]], Sequence[str]]:
    """A slice is faster, and gives a row even of one cell or none."""
    first = min(places, default=0)
    if places == list(range(first, first + len(places))):
        return itemgetter(slice(first, first + len(places)))
    return itemgetter(*places)


def collect(
    header: Header, rest: Iterable[Row], path: Path, settings: DataSettings, purpose: Purpose
) -> Source:
    """For formats whose numbers have a decimal point."""
    collector = Collector(header, path, settings, purpose, ",")
    for row in chain(header.body, rest):
        collector.add(row)
    return collector.finish()


@dataclass(frozen=True)
class Frame:
    """A table whose features are numbers already, with its labels and ids beside them."""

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


def csr(values: object, columns: object, ends: Sequence[int], width: int) -> Any:
    from scipy.sparse import csr_array  # slow to import, and most files do not need it

    return csr_array(tuple(map(np.asarray, (values, columns, ends))), (len(ends) - 1, width))
