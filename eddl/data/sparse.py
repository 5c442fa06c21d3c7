"""Entries that list only the features they have."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from eddl.data.frame import Frame
from eddl.data.names import is_permission, name_key
from eddl.data.table.cells import tidy


class Lists:
    """Collects each entry's permissions."""

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._columns, self._ends = array("i"), array("i", [0])

    def add(self, names: Iterable[str]) -> None:
        places = self._places
        self._columns.extend(places.setdefault(name, len(places)) for name in names if name.strip())
        self._ends.append(len(self._columns))

    def frame(self, labels: Mapping[str, Sequence[str]], ids: Mapping[str, Sequence[str]]) -> Frame:
        """The features are in name order, so that the order of the entries does not matter."""
        spellings = [tidy(name) for name in self._places]
        fullest = {name_key(name): name for name in sorted(spellings, key=_fullness)}
        names = sorted(fullest.values())
        places = {name_key(name): place for place, name in enumerate(names)}
        moved = np.array([places[name_key(name)] for name in spellings], np.int32)
        ones = array("d", repeat(1, len(self._columns)))
        values = csr(ones, moved[np.asarray(self._columns)], self._ends, len(names))
        values.sum_duplicates()
        values.data[:] = 1
        return Frame(names, values, labels, ids, sparse=True)


def csr(values: object, columns: object, ends: Sequence[int], width: int) -> Any:
    from scipy.sparse import csr_array  # slow to import, and most files do not need it

    return csr_array(tuple(map(np.asarray, (values, columns, ends))), (len(ends) - 1, width))


def _fullness(name: str) -> tuple[int, bool, str]:
    return len(name), is_permission(name), name
