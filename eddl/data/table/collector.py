"""From a table to entries, by the same rules for every format."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eddl.data.dataset import Entries, compact
from eddl.data.files import damaged
from eddl.data.schema import Schema
from eddl.data.settings import DataSettings
from eddl.data.source import MOST_COLUMNS, Purpose, Source, require_within
from eddl.data.table import categories
from eddl.data.table.blocks import Table, texts_of
from eddl.data.table.cells import as_text, tidy
from eddl.data.table.columns import Columns, choose_columns
from eddl.data.table.labels import Distinct, read_labels
from eddl.data.table.names import class_key, is_unlabelled, value_of
from eddl.errors import BadInput, listed, require

_LARGEST = 1e30  # leaves room in float32 for the differences that scaling takes
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}
_MOST_FAULTS_NAMED = 100


class Cells:
    """One pass over a table's labelled rows. It packs the numbers, and keeps `texts` as they are."""

    def __init__(self, table: Table, columns: Columns, texts: set[int], purpose: Purpose) -> None:
        self.numeric = [column for column in columns.features if column not in texts]
        self.spelled = sorted(
            texts | {c for c in (columns.label, columns.groups, columns.id) if c is not None}
        )
        self.numbers: list[NDArray[Any]] = []
        self.gaps: list[NDArray[np.uint8]] = []  # a bit a cell, as uint8 has no NaN
        self.with_words: set[int] = set()  # those of `numeric` that are not
        self.faults: dict[int, str] = {}
        self.unlabelled: list[int] = []
        self.rows = self.infinities = 0
        self._table, self._label, self._purpose = table, columns.label, purpose

    def read(self, blocks: Iterable[pd.DataFrame]) -> "Cells":
        kept, like = [], self._purpose.like
        width = len(like.feature_names if like else self.numeric)
        for block in blocks:
            if self._label is not None:
                labels = block[self._label]
                void = (
                    labels.isin([each for each in labels.unique() if is_unlabelled(as_text(each))])
                    | labels.isna()
                )
                self.unlabelled += block.index[void].tolist()
                block = block[~void] if void.any() else block
            if len(block):
                self.rows += len(block)
                require_within(
                    self.rows * width, self._purpose.most_cells, "cells", self._table.path
                )
                self._add_numbers(block.reindex(columns=self.numeric))
                kept.append(block[self.spelled].astype(object))
                self.last_row = block.index[-1], "".join(map(as_text, block.iloc[-1, :1]))
        self.texts = pd.concat(kept) if kept else pd.DataFrame()
        return self

    def _add_numbers(self, block: pd.DataFrame) -> None:
        for column in map(int, texts_of(block).columns):
            codes, uniques = pd.factorize(block[column])
            numbers = [self._table.notation.number(as_text(cell)) for cell in uniques]
            self.with_words |= {column} if None in numbers else set()
            block.isetitem(self.numeric.index(column), np.array([*numbers, None], float)[codes])
        values = block.to_numpy(np.float64, copy=True, na_value=np.nan)
        gaps = ~np.isfinite(values)
        self.infinities += int(np.isinf(values[gaps]).sum())
        values[gaps] = 0
        if max(values.max(initial=0), -values.min(initial=0)) > _LARGEST:
            for row, place in np.argwhere(np.abs(values) > _LARGEST)[::-1]:
                where = f"row {block.index[row]}, column '{self._table.names[self.numeric[place]]}'"
                self.faults[self.numeric[place]] = f"{where}: '{values[row, place]:g}' is too large"
        like = self._purpose.like
        self.numbers.append(
            values
            if like and like.precise
            else compact(values.clip(-_LARGEST, _LARGEST) if self.faults else values)
        )
        self.gaps.append(np.packbits(gaps, axis=1))


def read_entries(table: Table, settings: DataSettings, purpose: Purpose) -> Source:
    columns, path, like = choose_columns(table, settings, purpose), table.path, purpose.like
    forced = columns.categorical & {*columns.features}
    cells = Cells(table, columns, forced, purpose).read([table.sample])
    texts = forced | cells.with_words
    while True:  # a second time if a column's first text lies below the sample
        cells = Cells(table, columns, texts, purpose)
        if not cells.read(table.blocks(cells.spelled)).with_words:
            break
        texts |= cells.with_words
    label = "" if columns.label is None else table.names[columns.label]
    require(cells.rows, f"The label '{label}' of {path} is empty. Set data.label=COLUMN.")
    row, first_cell = cells.last_row
    is_total = columns.label != 0 and first_cell.strip(" :").lower() in _TOTALS
    require(
        not is_total, f"{path}, row {row}: '{first_cell}' sums up the other rows. Delete the row."
    )

    coded = _categories(table, columns, cells, texts, settings, purpose)
    names, values = _features(table, columns, cells, coded, purpose)
    may_be_bare = table.sparse and (purpose.partial or not label)  # an app may ask for nothing
    require(
        names or may_be_bare,
        f"{path} has no column of numbers or categories to use as a feature. "
        "Check data.label, data.columns and data.drop.",
    )
    is_regression = like.is_regression if like else settings.is_regression
    schema = Schema((len(names),), names, label, (), target_scale=1.0 if is_regression else None)
    schema = replace(
        schema,
        categorical=tuple(columns.features[c] for c in coded),
        layout=() if table.sparse else tuple(table.names),
    )
    labels: NDArray[Any] = np.zeros(cells.rows, np.int32)
    if columns.label is not None:
        is_checked = columns.label_is_guessed or not purpose.partial  # a guess must look like one
        spelled = cells.texts[columns.label]
        declared = {*map(class_key, table.nominal.get(columns.label, ()))}
        for at, cell in spelled.drop_duplicates().items() if declared else ():
            require(
                class_key(cell) in declared,
                f"{path}, row {at}: {cell!r} is not a declared value of '{label}'.",
            )
        classes, labels, notes = read_labels(spelled, schema, path, is_checked, table.notation)
        schema, table.notes = replace(schema, classes=classes), table.notes + notes
        if table.open_cell is not None and columns.label == len(table.names) - 1:
            _require_whole(spelled, cells.unlabelled, table)
    if numbers := cells.unlabelled:
        table.notes.append(
            f"Left out rows that have no label: {len(numbers):,}, first row {numbers[0]}."
        )

    def column(place: int | None) -> list[str]:
        return (
            []
            if place is None
            else [as_text(each).strip() for each in cells.texts[place].fillna("")]
        )

    cut = int((cells.texts.index < (table.first_test_row or np.inf)).sum())
    require(0 < cut < cells.rows or not table.first_test_row, f"A split of {path} has no labels.")
    return Source(
        schema,
        Entries(values[:cut], labels[:cut]),
        Entries(values[cut:], labels[cut:]) if table.first_test_row else None,
        tuple(table.notes),
        groups=tuple("" if is_unlabelled(cell) else tidy(cell) for cell in column(columns.groups)),
        ids=table.ids if columns.id is None else {table.names[columns.id]: column(columns.id)},
        sparse=table.sparse,
        label_is_guessed=columns.label_is_guessed,
    )


def _require_whole(labels: "pd.Series[Any]", unlabelled: list[int], table: Table) -> None:
    """A file that ends in a new label, which is the start of another, was cut short."""
    last, row = labels.iloc[-1], max([labels.index[-1], *unlabelled[-1:]])
    others = labels[:-1].unique()
    is_new = last == table.open_cell and last not in others and value_of(last) is None
    if any(is_new and each.startswith(last) for each in others) or (
        row > labels.index[-1] and not table.open_cell
    ):
        raise damaged(table.path, f"row {row} ends before its label does")


def _categories(
    table: Table,
    columns: Columns,
    cells: Cells,
    texts: set[int],
    settings: DataSettings,
    purpose: Purpose,
) -> dict[int, Distinct]:
    """Those of the text columns that become features. All faulty columns are named at once."""
    like, faults, coded = purpose.like, dict(cells.faults), {}
    most = 0 if purpose.new_categories == "never" else settings.max_categories
    for column in sorted(texts):
        own = categories.present(cells.texts[column]).rename(name := columns.features[column])
        if column not in columns.categorical and (
            fault := categories.fault_of(own, table.notation, bool(like))
        ):
            faults[column] = fault
        elif like:
            known = [value for owner, value in like.origins if owner == name and value is not None]
            coded[column] = categories.among(
                own, known, most if purpose.new_categories == "added" else 0
            )
        elif not any(other.startswith(f"{name}=") for other in table.names):
            coded[column] = categories.commonest(own, most, least=1 if purpose.partial else 2)
    if faults:
        named = [faults[column] for column in sorted(faults)[:_MOST_FAULTS_NAMED]]
        bad = ",".join(table.names[column] for column in sorted(faults)[:_MOST_FAULTS_NAMED])
        otherwise = "" if like else f", or set data.categorical={bad} or data.drop={bad}"
        raise BadInput(
            f"{table.path}, {'; '.join(named)}. Mend the cell{'s' * (len(named) > 1)}{otherwise}."
        )
    coded = {column: each for column, each in coded.items() if each.names}
    for what, chosen in ("Left out as text", texts - {*coded}), ("Read as categories", coded):
        if chosen and not like:
            table.notes.append(f"{what}: {listed([table.names[c] for c in sorted(chosen)])}.")
    table.notes += [note for each in coded.values() for note in each.notes]
    return coded


def _features(
    table: Table, columns: Columns, cells: Cells, coded: dict[int, Distinct], purpose: Purpose
) -> tuple[tuple[str, ...], NDArray[Any]]:
    """Their names, and their values with the gaps filled in."""
    like, numeric = purpose.like, [columns.features[column] for column in cells.numeric]
    gaps = np.concatenate(cells.gaps)
    counts = sum(
        np.unpackbits(each, axis=1, count=len(numeric)).sum(axis=0, dtype=int)
        for each in cells.gaps
    )
    is_kept = np.asarray((counts < cells.rows) | bool(like))
    own = {
        column: [name]
        for column, name in compress(zip(cells.numeric, numeric, strict=True), is_kept)
    }
    own |= {
        c: [f"{columns.features[c]}={value}" for value in each.names] for c, each in coded.items()
    }
    names = [*(like.feature_names if like else ()), *(name for c in sorted(own) for name in own[c])]
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    require_within(len(places), MOST_COLUMNS, "columns", table.path)
    require_within(cells.rows * len(places), purpose.most_cells, "cells", table.path)

    centres = like.centres if like else {}  # a prediction must not depend on its file's other rows
    patchy = np.flatnonzero(is_kept & (counts > 0)).tolist()
    kinds = {each.dtype for each in cells.numbers} | {
        np.dtype("f4" if centres and len(patchy) else "u1")
    }
    values, start = np.zeros((cells.rows, len(places)), np.result_type(*kinds)), 0
    targets = [places[name] for name in compress(numeric, is_kept)]
    are_in_place = is_kept.all() and targets == list(range(len(places)))
    while cells.numbers:  # each block is freed as it is copied
        block = cells.numbers.pop(0)
        rows = values[start : (start := start + len(block))]
        rows[:, slice(None) if are_in_place else targets] = (
            block if are_in_place else block[:, is_kept]
        )
    for column, each in coded.items():
        has_one = np.flatnonzero(each.codes >= 0)
        values[has_one, np.array([places[name] for name in own[column]])[each.codes[has_one]]] = 1

    # People leave a cell empty for "no", so a 0/1 column keeps its zeros.
    are_flags = (values.dtype == np.uint8) & (values.max(axis=0, initial=0) <= 1)
    for column in (c for c in patchy if not are_flags[places[numeric[c]]]):
        filled, is_gap = (
            values[:, places[numeric[column]]],
            gaps[:, column // 8] & (128 >> column % 8) > 0,
        )
        if centres:
            filled[is_gap] = centres[numeric[column]]
        elif not np.isin(filled, (0, 1)).all():
            filled[is_gap] = np.quantile(filled[~is_gap], 0.5, method="lower")
    if len(patchy):
        table.notes.append(
            f"Filled in missing cells, {np.sum(counts, where=is_kept):,} in all, with 0 in a 0/1 column and else the "
            f"{'mean of training' if centres else 'median'}: {listed([numeric[c] for c in patchy])}."
        )
    if cells.infinities:
        table.notes.append(f"Infinite cells count as missing: {cells.infinities:,} in all.")
    if empty := list(compress(numeric, np.equal(counts, cells.rows) & (not centres))):
        table.notes.append(
            f"{'These have no value at all, so they are 0' if like else 'Left out as empty'}: {listed(empty)}."
        )
    return tuple(places), values
