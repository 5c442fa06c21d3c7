"""A table's numeric columns: packed a block at a time, and then placed with their gaps filled."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eddl.data.dataset import compact
from eddl.data.table.blocks import Table, spans, texts_of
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
        self._values: NDArray[Any] = np.zeros((0, len(columns)), np.uint8)
        self._gaps: dict[tuple[int, int], bytes] = {}  # by a block's rows: a bit a cell, compressed

    def add(self, block: pd.DataFrame) -> None:
        block = block.reindex(columns=self.columns)
        for column in map(int, texts_of(block).columns):
            codes, cells = pd.factorize(block[column])
            numbers = [self._table.notation.number(as_text(cell)) for cell in cells]
            block[column] = np.array([*numbers, None], float)[codes]
            if None in numbers:
                self.with_text.add(column)
        are_whole = {kind.kind for kind in block.dtypes} <= {"b", "i"} and not self._is_precise
        values = block.to_numpy(np.int64) if are_whole else self._without_gaps(block)
        self._append(values if self._is_precise else compact(values))

    def _append(self, values: NDArray[Any]) -> None:
        """Room that is never written to takes no memory, so the table is seldom held twice."""
        kind, end = np.result_type(self._values, values), self.rows + len(values)
        if kind != self._values.dtype or end > len(self._values):
            rows = self._table.most_rows if end <= self._table.most_rows else 2 * end
            room = np.zeros((rows, len(self.columns)), kind)
            room[: self.rows] = self._values[: self.rows]
            self._values = room
        self._values[self.rows : end], self.rows = values, end

    def _without_gaps(self, block: pd.DataFrame) -> NDArray[np.float64]:
        values = block.to_numpy(np.float64, copy=True)
        if (gaps := ~np.isfinite(values)).any():
            self.infinities += int(np.isinf(values).sum())
            self.gap_counts += gaps.sum(axis=0)
            self._gaps[self.rows, self.rows + len(gaps)] = zlib.compress(
                np.packbits(gaps).tobytes(), 1
            )
            np.copyto(values, 0, where=gaps)
        for place in np.flatnonzero(np.maximum(values.max(0), -values.min(0)) > _LARGEST):
            row, column = np.abs(values[:, place]).argmax(), self.columns[place]
            where = f"row {block.index[row]}, column '{self._table.names[column]}'"
            self.faults.setdefault(column, f"{where}: '{values[row, place]:g}' is too large")
            values[:, place] = 0
        return values

    def joined(self, places: Mapping[int, int], width: int, fill: Mapping[int, float]) -> Any:
        """A matrix with each column in its place, if it has one, and zeros elsewhere.

        A gap takes its column's value in `fill`, or else its median.
        """
        values, is_filled = self._values[: self.rows], fill and self._gaps
        kind = np.result_type(values, np.float32 if is_filled else np.uint8)
        kept = [own for own, column in enumerate(self.columns) if column in places]
        targets = [places[self.columns[own]] for own in kept]
        if (kind, targets, width) != (values.dtype, [*range(len(self.columns))], len(kept)):
            values = np.zeros((self.rows, width), kind)
            for span in spans(*values.shape):
                values[span, targets] = self._values[span, kept]

        # People leave a cell empty for "no", so a 0/1 column keeps its zeros.
        are_flags = (kind == np.uint8) & (values.max(axis=0, initial=0) <= 1)
        patchy = [own for own in kept if self.gap_counts[own]]
        patchy = [own for own in patchy if not are_flags[places[self.columns[own]]]]
        for own, is_gap in zip(patchy, self._gaps_in(patchy), strict=True):
            column = values[:, places[self.columns[own]]]
            if fill:
                column[is_gap] = fill[self.columns[own]]
            elif not np.isin(column, (0, 1)).all():
                column[is_gap] = np.quantile(column[~is_gap], 0.5, method="lower")
        return values

    def _gaps_in(self, places: list[int]) -> NDArray[np.bool_]:
        """For each of these columns, a row of flags."""
        gaps, width = np.zeros((len(places), self.rows), bool), len(self.columns)
        for (start, stop), packed in self._gaps.items() if places else ():
            bits = np.frombuffer(zlib.decompress(packed), np.uint8)
            block = np.unpackbits(bits, count=(stop - start) * width).reshape(-1, width)
            gaps[:, start:stop] = block[:, places].T
        return gaps
