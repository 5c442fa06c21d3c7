"""Columns that hold text: each is a category, free text, or numbers with a fault."""

from typing import Any

import numpy as np
import pandas as pd

from eddl.data.table.cells import MISSING, Notation, as_text, is_numeric, readings
from eddl.data.table.labels import Distinct, distinct
from eddl.data.table.names import class_key
from eddl.errors import listed

_MOST_CODES = 20  # a column with more different numbers is a measurement
_LONGEST_VALUE = 100


def present(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    missing = [cell for cell in cells.dropna().unique() if as_text(cell).strip().lower() in MISSING]
    return cells.mask(cells.isin(missing))


def fault_of(cells: "pd.Series[Any]", notation: Notation, must_be_numbers: bool) -> str | None:
    """Its first bad cell, if the column is meant to hold numbers."""
    counts = cells.value_counts(sort=False)
    words = counts[[notation.number(as_text(cell)) is None for cell in counts.index]]
    numbers, number_cells = len(counts) - len(words), counts.sum() - words.sum()
    is_measured = numbers > _MOST_CODES or numbers > number_cells / 2
    is_stray = (is_measured and 4 * len(words) <= numbers) or (numbers == 2 and words.sum() == 1)
    are_many = len(words) > min(_MOST_CODES, counts.sum() / 2)
    have_units = are_many and np.mean([is_numeric(as_text(w)) for w in words.index[:999]]) > 0.95
    unclear = [cell for cell in words.index[:999] if readings(as_text(cell))]
    if not (must_be_numbers or is_stray or have_units or len(unclear) == len(words)):
        return None
    cell, fault = words.index[0], "is not a number"
    if values := sorted(readings(as_text(cell)).values()):
        fault = f"could be {values[0]:g} or {values[1]:g}, as no other cell shows the decimal mark"
    return f"row {cells.eq(cell).idxmax()}, column '{cells.name}': {as_text(cell)[:100]!r} {fault}"


def commonest(cells: "pd.Series[Any]", most: int, least: int) -> Distinct:
    """With no names if the column is free text, or has fewer values than `least`."""
    nothing = Distinct((), np.zeros(0, np.int32), [])
    if cells.nunique() > cells.count() / 2:
        return nothing
    names, codes, _ = distinct(cells)
    counts = np.bincount(codes[codes >= 0]) * [len(name) <= _LONGEST_VALUE for name in names]
    kept = [code for code in sorted(np.argsort(-counts, kind="stable")[:most]) if counts[code]]
    if len(names) < least or counts[kept].sum() <= cells.count() / 2:
        return nothing
    places = np.full(len(names) + 1, -1, np.int32)
    places[kept] = range(len(kept))
    note = f"Only the {len(kept)} commonest of the {len(names):,} values of '{cells.name}' are features."
    notes = [f"{note} data.max_categories allows more."] if len(kept) < len(names) else []
    return Distinct(tuple(names[code] for code in kept), places[codes], notes)


def among(cells: "pd.Series[Any]", known: list[str], most: int) -> Distinct:
    """In a model's or a store's values. New ones are added until there are `most`."""
    names, codes, _ = distinct(cells)
    keys = {*map(class_key, known)}
    new = [name for name in names if class_key(name) not in keys]
    values = (
        known + [name for name in new if len(name) <= _LONGEST_VALUE][: max(0, most - len(known))]
    )
    places = {class_key(name): place for place, name in enumerate(values)}
    unseen = [name for name in new if class_key(name) not in places]
    note = f"In '{cells.name}', {listed(unseen)} did not occur in training, and count as missing."
    moved = np.array([*(places.get(class_key(name), -1) for name in names), -1], np.int32)
    return Distinct(tuple(values), moved[codes], [note] if unseen else [])
