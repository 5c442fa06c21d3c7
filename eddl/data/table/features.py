"""Turn feature columns into one compact array."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.data.entries import compact
from eddl.data.table.cells import Notation
from eddl.data.table.columns import listed
from eddl.errors import BadInput, require

_BLOCK_CELLS = 100_000


class Features:
    """Collects feature cells, a row at a time. Only one block of them is ever held as text."""

    def __init__(self, names: list[str], notation: Notation, path: Path) -> None:
        self._names = names
        self._notation = notation
        self._path = path
        self._cells: list[str] = []
        self._rows: list[int] = []
        self._blocks: list[NDArray[Any]] = []
        self._gaps: list[NDArray[np.uint8]] = []  # a bit a cell, as uint8 has no NaN
        self._gap_counts = np.zeros(len(names), np.int64)

    def add(self, cells: list[str], row: int) -> None:
        self._cells += cells
        self._rows.append(row)
        if len(self._cells) >= _BLOCK_CELLS:
            self._convert()

    def finish(self) -> tuple[tuple[str, ...], NDArray[Any], list[str]]:
        """The columns' names, their values with the gaps filled in, and notes."""
        self._convert()
        values, gaps = np.concatenate(self._blocks), np.concatenate(self._gaps)
        self._blocks.clear()
        names = np.array(self._names)
        empty = self._gap_counts == len(values)
        patchy = (self._gap_counts > 0) & ~empty
        require(not empty.all(), f"The feature columns of {self._path} are empty. Fill them in.")

        for column in np.flatnonzero(patchy):
            missing = np.unpackbits(gaps[:, [column // 8]], axis=1)[:, column % 8].astype(bool)
            present = values[~missing, column]
            # People leave a cell empty for "no", so a 0/1 column keeps its zeros.
            if not np.isin(present, (0, 1)).all():
                values[missing, column] = np.quantile(present, 0.5, method="lower")

        notes = []
        if patchy.any():
            notes.append(
                f"Filled in missing cells, {self._gap_counts[patchy].sum():,} in all, with 0 in a "
                f"0/1 column and else the median: {listed(names[patchy].tolist())}."
            )
        if empty.any():
            notes.append(f"Left out as empty: {listed(names[empty].tolist())}.")
            values = values.compress(~empty, axis=1)
        return tuple(names[~empty].tolist()), values, notes

    def _convert(self) -> None:
        try:
            values = self._notation.numbers(self._cells).reshape(-1, len(self._names))
        except ValueError:
            self._blame()
            raise
        gaps = np.isnan(values)
        values[gaps] = 0
        self._blocks.append(compact(values))
        self._gaps.append(np.packbits(gaps, axis=1))
        self._gap_counts += gaps.sum(axis=0)
        self._cells, self._rows = [], []

    def _blame(self) -> None:
        """Name the block's first bad cell."""
        for cell in dict.fromkeys(self._cells):
            try:
                self._notation.number(cell)
            except ValueError as error:
                row, column = divmod(self._cells.index(cell), len(self._names))
                name = self._names[column]
                raise BadInput(
                    f"{self._path}, row {self._rows[row]}, column '{name}': {cell[:40]!r} {error}. "
                    f"Mend the cell, or leave the column out with data.drop={name}."
                ) from None
