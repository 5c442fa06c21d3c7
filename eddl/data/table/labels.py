"""From a column of cells to classes, or to the numbers of a regression."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eddl.data.source import Purpose
from eddl.data.table.blocks import Cells
from eddl.data.table.cells import Notation, as_text
from eddl.data.table.names import class_key, class_order, spelling, value_of
from eddl.errors import BadInput, listed, require

_MOST_FRACTIONAL_CLASSES = 20
_OTHER_REMEDIES = " or data.task=regression. Labels in another file need a data.loader"


class Distinct(NamedTuple):
    """A column's different values in their order, and each row's among them, or -1 for none."""

    names: tuple[str, ...]
    codes: NDArray[Any]
    notes: list[str]


def distinct(cells: Cells, key_of: Callable[[str], str] = class_key) -> Distinct:
    codes, uniques = pd.factorize(cells)
    texts, spellings = [as_text(each) for each in uniques], dict[str, Counter[str]]()
    keys = [key_of(text) for text in texts]
    for key, text, count in zip(keys, texts, np.bincount(codes[codes >= 0]), strict=True):
        spellings.setdefault(key, Counter())[spelling(text)] += count
    places = {key: place for place, key in enumerate(sorted(spellings, key=class_order))}
    return Distinct(
        tuple(spellings[key].most_common(1)[0][0] for key in places),
        np.array([*map(places.get, keys), -1], np.int32)[codes],
        [f"Read {listed([*seen])} as one class." for seen in spellings.values() if len(seen) > 1],
    )


def read_values(cells: Cells, path: Path, notation: Notation) -> Distinct:
    """A regression has no classes, and its numbers stand in place of their codes."""
    numbers = np.array([notation.number(as_text(cell)) for cell in cells], float)
    refuse_any(cells[~(np.abs(numbers) < 1e30)], "is not a number, as regression needs", path)
    return Distinct((), numbers, [])


def read_classes(cells: Cells, path: Path, is_checked: bool, purpose: Purpose) -> Distinct:
    """If `is_checked`, they must look like classes."""
    classes = distinct(cells)
    values, rows = [value_of(name) for name in classes.names], len(cells)
    is_fractional = any(value % 1 for value in values if value)
    is_continuous = is_fractional and len(values) > _MOST_FRACTIONAL_CLASSES
    require(
        not (is_checked and (is_continuous or (rows >= 10 and len(values) > rows / 2))),
        f"The label '{cells.name}' of {path} has {len(values):,} different values in {rows:,} "
        f"rows, so it is {'a measurement' if is_fractional else 'an id or a quantity'}, not a "
        f"class. Set data.label=COLUMN{'' if purpose.partial else _OTHER_REMEDIES}.",
    )
    words = cells[np.array([value is None for value in values])[classes.codes]]
    if is_checked and len(values) - values.count(None) > 1 and len(words) <= max(1, rows / 100):
        refuse_any(words, "is text among numbers", path)
    return classes


def refuse_any(bad: Cells, fault: str, path: Path) -> None:
    for row, cell in bad.head(1).items():
        where = f"{path}, row {row}, column '{bad.name}'"
        raise BadInput(f"{where}: the label {as_text(cell)!r} {fault}. Mend it or delete the row.")
