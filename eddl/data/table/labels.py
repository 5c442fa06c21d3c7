"""From a column of cells to classes, or to the numbers of a regression."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eddl.data.schema import Schema
from eddl.data.table.cells import Notation, as_text
from eddl.data.table.names import class_key, class_order, spelling, value_of
from eddl.errors import BadInput, listed, require

_MOST_FRACTIONAL_CLASSES = 20


class Distinct(NamedTuple):
    """A column's different values in their order, and each row's among them, or -1 for none."""

    names: tuple[str, ...]
    codes: NDArray[np.int32]
    notes: list[str]


def distinct(cells: "pd.Series[Any]") -> Distinct:
    codes, uniques = pd.factorize(cells)
    texts, spellings = [as_text(each) for each in uniques], dict[str, Counter[str]]()
    for text, count in zip(texts, np.bincount(codes[codes >= 0]).tolist(), strict=True):
        spellings.setdefault(class_key(text), Counter())[spelling(text)] += count
    places = {key: place for place, key in enumerate(sorted(spellings, key=class_order))}
    return Distinct(
        tuple(spellings[key].most_common(1)[0][0] for key in places),
        np.array([*(places[class_key(text)] for text in texts), -1], np.int32)[codes],
        [f"Read {listed([*seen])} as one class." for seen in spellings.values() if len(seen) > 1],
    )


def read_labels(
    cells: "pd.Series[Any]", schema: Schema, path: Path, is_checked: bool, notation: Notation
) -> tuple[tuple[str, ...], NDArray[Any], list[str]]:
    """The classes, each row's label, and notes. If `is_checked`, they must look like classes."""

    def refuse(is_bad: NDArray[np.bool_], fault: str) -> None:
        for row, cell in cells[is_bad][:1].items():
            where = f"{path}, row {row}, column '{schema.label}'"
            raise BadInput(
                f"{where}: the label {as_text(cell)!r} {fault}. Mend it or delete the row."
            )

    if schema.is_regression:
        numbers = np.array([notation.number(as_text(cell)) for cell in cells], float)
        refuse(~(np.abs(numbers) < 1e30), "is not a number, as regression needs")
        return (), numbers, []
    classes, codes, notes = distinct(cells)
    values, rows = [value_of(name) for name in classes], len(cells)
    fractional = any(value % 1 for value in values if value)
    is_few = (rows < 10 or len(classes) <= rows / 2) and not (
        fractional and len(classes) > _MOST_FRACTIONAL_CLASSES
    )
    require(
        is_few or not is_checked,
        f"The label '{schema.label}' of {path} has {len(classes):,} different values in {rows:,} "
        f"rows, so it is {'a measurement' if fractional else 'an id or a quantity'}, not a class. "
        "Set data.label=COLUMN or data.task=regression. Labels in another file need a data.loader.",
    )
    is_word = np.array([value is None for value in values])[codes]
    if is_checked and len(values) - values.count(None) > 1 and is_word.sum() <= max(1, rows / 100):
        refuse(is_word, "is text among numbers")
    return classes, codes, notes
