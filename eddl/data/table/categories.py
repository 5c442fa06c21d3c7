"""Columns that hold text: each is a category, free text, or numbers with a fault.

Each value of a category, even `none` or `NA`, becomes a 0/1 feature, and a rare spelling in another
case joins the usual one. A column is free text if it has more than one value for every two cells,
or if its `data.max_categories` commonest values cover half of the cells or less.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from eddl.data.source import Purpose
from eddl.data.table.blocks import Cells, Table
from eddl.data.table.cells import MISSING, Notation, as_text, is_numeric, readings
from eddl.data.table.columns import Columns
from eddl.data.table.labels import Distinct, distinct
from eddl.data.table.names import class_key, is_unlabelled, spelling
from eddl.errors import BadInput, listed

_MOST_CODES = 20  # a column with more different numbers is a measurement
_MOST_STRAY_WORDS = 4
_TYPO_SHARE = 0.1  # of a value's cells, up to which another spelling is the same value
_LONGEST_VALUE = 100
_WORDS_SEEN = 1000
_NONE = Distinct((), np.zeros(0, np.int32), [])


def read_categories(
    table: Table, texts: Mapping[int, Cells], columns: Columns, most: int, purpose: Purpose
) -> tuple[dict[int, Distinct], dict[int, str]]:
    """The values of each column that is a category, and the fault of each that has one."""
    like, found, faults = purpose.like, {}, {}
    for column, cells in texts.items():
        name, is_declared = columns.features[column], column in columns.categorical
        # Among numbers "none" is a gap, but among categories it is one of them.
        cells = _without(cells, is_unlabelled).rename(name)
        present = _without(cells, _is_missing)
        if not is_declared and (fault := _fault(present, table.notation, bool(like))):
            faults[column] = fault
        elif like:
            known = [value for owner, value in like.origins if owner == name and value is not None]
            found[column] = _among(cells, known, most if purpose.new_categories == "added" else 0)
        elif not any(other.startswith(f"{name}=") for other in table.names):
            found[column] = _commonest(cells, present, most, is_declared, purpose.partial)
    found = {column: each for column, each in found.items() if each.names}
    for what, chosen in ("Left out as text", texts.keys() - found), ("Read as categories", found):
        if chosen and not like:
            table.notes.append(f"{what}: {listed([table.names[c] for c in sorted(chosen)])}.")
    table.notes += [note for each in found.values() for note in each.notes]
    return found, faults


def refuse(faults: Mapping[int, str], table: Table, may_choose: bool) -> None:
    """All bad columns are named at once."""
    if columns := sorted(faults)[:_WORDS_SEEN]:
        names = ",".join(table.names[column] for column in columns)
        otherwise = f", or set data.categorical={names} or data.drop={names}" if may_choose else ""
        causes = "; ".join(faults[column] for column in columns)
        raise BadInput(f"{table.path}, {causes}. Mend the cells{otherwise}.")


def _is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def _without(cells: Cells, is_gap: Callable[[str], bool]) -> Cells:
    return cells.mask(cells.isin([each for each in cells.unique() if is_gap(as_text(each))]))


def _fault(cells: Cells, notation: Notation, must_be_numbers: bool) -> str | None:
    """Its first bad cell, if the column is meant to hold numbers."""
    counts = cells.value_counts(sort=False)
    values = [notation.number(as_text(cell)) for cell in counts.index]
    words = counts[[value is None for value in values]]
    seen = [as_text(word) for word in words.index[:_WORDS_SEEN]]
    numbers = len(counts) - len(words)
    is_measured = numbers > min(_MOST_CODES, (counts.sum() - words.sum()) / 2)
    has_fractions = any(value % 1 for value in values if value)
    # Whole numbers among many different words are ids, such as those of tickets.
    are_few = 4 * len(words) <= numbers and (has_fractions or len(words) <= _MOST_STRAY_WORDS)
    is_stray = (is_measured and are_few) or (numbers, words.sum()) == (2, 1)
    are_many = len(words) > min(_MOST_CODES, counts.sum() / 2)
    have_units = are_many and sum(map(is_numeric, seen)) > 0.95 * len(seen)
    have_units &= has_fractions or words.sum() > counts.sum() / 2
    if not (seen and (must_be_numbers or is_stray or have_units or all(map(readings, seen)))):
        return None
    where = f"row {cells.eq(words.index[0]).idxmax()}, column '{cells.name}': {seen[0][:100]!r}"
    if both := sorted(readings(seen[0]).values()):
        return f"{where} could be {both[0]:g} or {both[1]:g}, as no cell shows the decimal mark"
    return f"{where} is not a number"


def _commonest(
    cells: Cells, present: Cells, most: int, is_declared: bool, may_be_constant: bool
) -> Distinct:
    """None if the column is free text: its values seldom repeat, or the commonest cover little."""
    half = 0 if is_declared else cells.count() / 2
    if not is_declared and present.nunique() > present.count() / 2:
        return _NONE
    names, codes, _ = _merged(distinct(cells, spelling))
    counts = np.bincount(codes[codes >= 0]) * [len(name) <= _LONGEST_VALUE for name in names]
    kept = [code for code in sorted(np.argsort(-counts, kind="stable")[:most]) if counts[code]]
    if counts[kept].sum() <= half or (len(names) == 1 and not may_be_constant):
        return _NONE
    places = np.full(len(names) + 1, -1, np.int32)
    places[kept] = range(len(kept))
    note = (
        f"Only the {len(kept)} commonest of the {len(names):,} values of '{cells.name}' are "
        "features. data.max_categories allows more."
    )
    notes = [note] if len(kept) < len(names) else []
    return Distinct(tuple(names[code] for code in kept), places[codes], notes)


def _merged(values: Distinct) -> Distinct:
    """A rare spelling, such as Steel for steel, joins the usual one. AA and Aa stay apart."""
    counts, alike = np.bincount(values.codes[values.codes >= 0]), defaultdict(list)
    for code, name in enumerate(values.names):
        alike[class_key(name)].append(code)
    moved = np.array([*range(len(counts)), -1])
    for codes in alike.values():
        rare = [code for code in codes if counts[code] <= _TYPO_SHARE * counts[codes].sum()]
        moved[rare] = max(codes, key=counts.__getitem__)
    kept, places = np.unique(moved, return_inverse=True)
    return Distinct(tuple(values.names[code] for code in kept[1:]), places[values.codes] - 1, [])


def _among(cells: Cells, known: list[str], most: int) -> Distinct:
    """In a model's or a store's values. New ones are added until there are `most`."""
    names, codes, _ = distinct(cells, spelling)
    values, moved, unseen = list(known), [], []
    places = {name: place for place, name in enumerate(known)}
    loose = {class_key(name): place for place, name in enumerate(known)}
    for name in names:
        place = places.get(name, loose.get(class_key(name), -1))
        if place < 0 and len(values) < most and len(name) <= _LONGEST_VALUE:
            place = loose[class_key(name)] = len(values)
            values.append(name)
        elif place < 0 and not _is_missing(name):
            unseen.append(name)
        moved.append(place)
    note = f"In '{cells.name}', {listed(unseen)} did not occur in training. Such cells are missing."
    return Distinct(tuple(values), np.array([*moved, -1])[codes], [note] if unseen else [])
