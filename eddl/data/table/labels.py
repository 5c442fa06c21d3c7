"""Turn a label column into classes."""

from array import array
from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from eddl.data.table.cells import readings, tidy
from eddl.errors import BadInput, listed, require

# Fewer than for features: "none" and "NA" make fine class names.
_NO_LABEL = {"", "?", "nan", "n/a", "#n/a", "null"}
_MOST_FRACTIONAL_CLASSES = 20


def is_unlabelled(cell: str) -> bool:
    return cell.strip().lower() in _NO_LABEL


def class_key(name: str) -> str:
    """Equal for two spellings of one class, such as 1 and 1.0, or Benign and benign."""
    name = _spelling(name)
    if len(name) == 1:  # in a set of letters, a is not A
        return name
    return name.casefold().removesuffix(".")


def class_order(key: str) -> tuple[bool, float, str]:
    """Numbers by their value, then words."""
    value = _value(key)
    return value is None, value or 0, key


class Labels:
    """Collects a label column, a row at a time. One with no name only counts the rows."""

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


def _value(cell: str) -> float | None:
    return next(iter(readings(cell).values()), None)


def _spelling(cell: str) -> str:
    value = _value(cell)
    is_whole = value is not None and value.is_integer()
    return f"{value:.0f}" if is_whole else tidy(cell)
