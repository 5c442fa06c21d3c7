"""From a table to entries, by the same rules for every format."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eddl.data.dataset import Entries
from eddl.data.files import damaged
from eddl.data.schema import Schema
from eddl.data.settings import DataSettings
from eddl.data.source import MOST_COLUMNS, Purpose, Source, require_within
from eddl.data.table.blocks import Table
from eddl.data.table.categories import read_categories, refuse
from eddl.data.table.cells import as_text, tidy
from eddl.data.table.columns import Columns, choose_columns
from eddl.data.table.labels import Distinct, read_classes, read_values, refuse_any
from eddl.data.table.names import class_key, is_unlabelled, value_of
from eddl.data.table.numbers import Numbers
from eddl.errors import listed, require

_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


class Rows(NamedTuple):
    """A table's labelled rows: the numeric features, and all else that is wanted as it stands."""

    numbers: Numbers
    others: pd.DataFrame
    unlabelled: list[int]
    last_start: str  # the first cell of the last one


def read_entries(table: Table, settings: DataSettings, purpose: Purpose) -> Source:
    columns, like = choose_columns(table, settings, purpose), purpose.like
    texts = columns.categorical & {*columns.features}
    texts |= _read(table, [table.sample], columns, texts, purpose).numbers.with_text
    rows = _read(table, table.blocks(texts | columns.beside), columns, texts, purpose)
    if rows.numbers.with_text:  # below the sample. The cells above it are wanted as they stand.
        texts |= rows.numbers.with_text
        rows = _read(table, table.blocks(texts | columns.beside), columns, texts, purpose)
    label = "" if columns.label is None else table.names[columns.label]
    require(len(rows.others), f"The label '{label}' of {table.path} is empty. Set data.label.")

    most = 0 if purpose.new_categories == "never" else settings.max_categories
    spelled = {column: rows.others[column] for column in sorted(texts)}
    categories, faults = read_categories(table, spelled, columns, most, purpose)
    is_regression = like.is_regression if like else settings.is_regression
    _require_whole(table, rows, columns.label)
    refuse(rows.numbers.faults | faults, table, may_choose=not like)
    names, values = _features(table, rows.numbers, categories, columns, purpose)
    require(
        names or (table.sparse and (purpose.partial or not label)),  # an app may ask for nothing
        f"{table.path} has no column of numbers or categories to use as a feature. "
        "Check data.label, data.columns and data.drop.",
    )
    classes, labels, notes = _labels(table, rows, columns, is_regression, purpose)
    schema = Schema(
        (len(names),),
        names,
        label,
        classes,
        categorical=tuple(columns.features[column] for column in categories),
        layout=() if table.sparse else tuple(table.names),
        target_scale=1.0 if is_regression else None,
    )

    def cells(column: int | None) -> list[str]:
        own: Iterable[Any] = [] if column is None else rows.others[column].fillna("")
        return [as_text(cell).strip() for cell in own]

    cut = int((rows.others.index < (table.first_test_row or np.inf)).sum())
    train, test = Entries(values[:cut], labels[:cut]), Entries(values[cut:], labels[cut:])
    require((train and test) or not table.first_test_row, f"A split of {table.path} has no labels.")
    return Source(
        schema,
        train,
        test or None,
        (*table.notes, *notes),
        groups=tuple("" if is_unlabelled(cell) else tidy(cell) for cell in cells(columns.groups)),
        ids=table.ids if columns.id is None else {table.names[columns.id]: cells(columns.id)},
        sparse=table.sparse,
        label_is_guessed=columns.label_is_guessed,
        warnings=tuple(table.warnings),
    )


def _read(
    table: Table,
    blocks: Iterable[pd.DataFrame],
    columns: Columns,
    texts: set[int],
    purpose: Purpose,
) -> Rows:
    numeric, like = [column for column in columns.features if column not in texts], purpose.like
    numbers, width = Numbers(table, numeric, bool(like and like.precise)), len(numeric)
    others, unlabelled, last_start = [], [], ""
    for block in blocks:
        if columns.label is not None:
            labels = block[columns.label]
            void = [each for each in labels.unique() if is_unlabelled(as_text(each))]
            is_void = labels.isna() | labels.isin(void)
            unlabelled += block.index[is_void].tolist()
            block = block[~is_void] if is_void.any() else block
        if len(block):
            require_within(
                (numbers.rows + len(block)) * width, purpose.most_cells, "cells", table.path
            )
            numbers.add(block)
            others.append(block[sorted(texts | columns.beside)].astype(object))
            last_start = "".join(map(as_text, block.iloc[-1, :1]))
    return Rows(numbers, pd.concat(others or [pd.DataFrame()]), unlabelled, last_start)


def _require_whole(table: Table, rows: Rows, label: int | None) -> None:
    """The last row may be one of totals, or end in a new label that is the start of another."""
    row = rows.others.index[-1]
    require(
        label == 0 or rows.last_start.strip(" :").lower() not in _TOTALS,
        f"{table.path}, row {row}: '{rows.last_start}' sums up the other rows. Delete the row.",
    )
    if table.open_cell is None or label != len(table.names) - 1:
        return
    *earlier, last = rows.others[label]
    is_new = last == table.open_cell and last not in earlier and value_of(last) is None
    is_cut_off = not table.open_cell and rows.unlabelled[-1:] > [row]
    if is_cut_off or (is_new and any(each.startswith(last) for each in earlier)):
        raise damaged(table.path, f"row {max([row, *rows.unlabelled])} ends before its label does")


def _labels(
    table: Table, rows: Rows, columns: Columns, is_regression: bool, purpose: Purpose
) -> Distinct:
    if columns.label is None:
        return Distinct((), np.zeros(len(rows.others), np.int32), [])
    if unlabelled := rows.unlabelled:
        note = f"Left out rows that have no label: {len(unlabelled):,}, first row {unlabelled[0]}."
        table.notes.append(note)
    cells = rows.others[columns.label].rename(table.names[columns.label])
    if declared := {*map(class_key, table.nominal.get(columns.label, ()))}:
        firsts = cells.drop_duplicates()
        refuse_any(firsts[~firsts.map(class_key).isin(declared)], "is not declared", table.path)
    if is_regression:
        return read_values(cells, table.path, table.notation)
    return read_classes(cells, table.path, columns.label_is_guessed or not purpose.partial, purpose)


def _features(
    table: Table,
    numbers: Numbers,
    categories: dict[int, Distinct],
    columns: Columns,
    purpose: Purpose,
) -> tuple[tuple[str, ...], Any]:
    """Their names and their values: a model's or a store's first, and else in the file's order."""
    like, named = purpose.like, columns.features
    gaps = dict(zip(numbers.columns, numbers.gap_counts.tolist(), strict=True))
    kept = [column for column in gaps if like or gaps[column] < numbers.rows]
    own = {column: [named[column]] for column in kept}
    own |= {c: [f"{named[c]}={value}" for value in each.names] for c, each in categories.items()}
    names = [*(like.feature_names if like else ()), *(name for c in sorted(own) for name in own[c])]
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    require_within(len(places), MOST_COLUMNS, "columns", table.path)
    require_within(numbers.rows * len(places), purpose.most_cells, "cells", table.path)

    # A prediction must not depend on the other rows of its file.
    fill = {c: like.centres[named[c]] for c in kept} if like and like.offset else {}
    values = numbers.joined({c: places[named[c]] for c in kept}, len(places), fill)
    for column, (_, codes, _) in categories.items():
        rows = np.flatnonzero(codes >= 0)
        values[rows, np.array([places[name] for name in own[column]])[codes[rows]]] = 1

    if patchy := [column for column in kept if gaps[column]]:
        table.notes.append(
            f"Filled in missing cells, {sum(map(gaps.__getitem__, patchy)):,} in all, with 0 in a "
            f"0/1 column and else the {'mean of training' if fill else 'median'}: "
            f"{listed([named[column] for column in patchy])}."
        )
    if numbers.infinities:
        table.notes.append(f"Infinite cells count as missing: {numbers.infinities:,} in all.")
    if empty := [named[column] for column in gaps if gaps[column] == numbers.rows and not fill]:
        what = "These have no value at all, so they are 0" if like else "Left out as empty"
        table.notes.append(f"{what}: {listed(empty)}.")
    return tuple(places), values
