"""A table's numeric columns: packed a block at a time, and then joined with their gaps filled."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eddl.data.dataset import compact
from eddl.data.table.blocks import Table, texts_of
from eddl.data.table.cells import as_text

_LARGEST = 1e30  # leaves room in float32 for the differences that scaling takes


class Numbers:
    """The cells of some columns, at one byte each if that loses nothing."""

    def __init__(self, table: Table, columns: list[int], is_precise: bool) -> None:
        self.columns = columns
        self.with_text: set[int] = set()  # those that turn out to hold more than numbers
        self.faults: dict[int, str] = {}
        self.gap_counts = np.zeros(len(columns), np.int64)
        self.rows = self.infinities = 0
        self._table, self._is_precise = table, is_precise
        self._blocks: list[NDArray[Any]] = []
        self._gaps: list[NDArray[np.uint8]] = []  # a bit a cell, as uint8 has no NaN

    def add(self, block: pd.DataFrame) -> None:
        block = block.reindex(columns=self.columns)
        for column in map(int, texts_of(block).columns):
            codes, cells = pd.factorize(block[column])
            numbers = [self._table.notation.number(as_text(cell)) for cell in cells]
            block[column] = np.array([*numbers, None], float)[codes]
            if None in numbers:
                self.with_text.add(column)
        values = block.to_numpy(np.float64, copy=True, na_value=np.nan)
        gaps = ~np.isfinite(values)
        self.infinities += int(np.isinf(values[gaps]).sum())
        values[gaps] = 0
        for place in np.flatnonzero(np.abs(values).max(axis=0) > _LARGEST):
            row, column = np.abs(values[:, place]).argmax(), self.columns[place]
            where = f"row {block.index[row]}, column '{self._table.names[column]}'"
            self.faults.setdefault(column, f"{where}: '{values[row, place]:g}' is too large")
            values[:, place] = 0
        self._blocks.append(values if self._is_precise else compact(values))
        self._gaps.append(np.packbits(gaps, axis=1))
        self.gap_counts += gaps.sum(axis=0)
        self.rows += len(block)

    def joined(self, places: Mapping[int, int], width: int, fill: Mapping[int, float]) -> Any:
        """A matrix with each column in its place, if it has one, and zeros elsewhere.

        A gap takes its column's value in `fill`, or else its median.
        """
        kinds = {block.dtype for block in self._blocks}
        kind = np.result_type(*kinds, np.float32 if fill and self.gap_counts.any() else np.uint8)
        values, start = np.zeros((self.rows, width), kind), 0
        kept = [own for own, column in enumerate(self.columns) if column in places]
        targets = [places[self.columns[own]] for own in kept]
        while self._blocks:  # each is freed as it is copied
            block = self._blocks.pop(0)
            values[start : start + len(block), targets] = block[:, kept]
            start += len(block)

        # People leave a cell empty for "no", so a 0/1 column keeps its zeros.
        are_flags = (kind == np.uint8) & (values.max(axis=0, initial=0) <= 1)
        for own, place in zip(kept, targets, strict=True):
            if self.gap_counts[own] and not are_flags[place]:
                bits = np.concatenate([gaps[:, own // 8] for gaps in self._gaps])
                column, is_gap = values[:, place], bits & (128 >> own % 8) > 0
                if fill:
                    column[is_gap] = fill[self.columns[own]]
                elif not np.isin(column, (0, 1)).all():
                    column[is_gap] = np.quantile(column[~is_gap], 0.5, method="lower")
        return values
