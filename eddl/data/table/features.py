"""Turn feature columns into one compact array."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.data.entries import compact
from eddl.data.limits import require_within
from eddl.data.purpose import TRAINING, Purpose
from eddl.data.table.cells import LARGEST, Notation
from eddl.errors import BadInput, listed, require

_BLOCK_CELLS = 30_000


class Features:
    """Collects feature cells, a row at a time. Only one block of them is ever held as text."""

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
        if len(self._cells) >= _BLOCK_CELLS:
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
