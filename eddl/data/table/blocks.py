"""A table of any format, as blocks of rows."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from eddl.data.source import MOST_COLUMNS, Source, require_within
from eddl.data.table.cells import MISSING, Notation, as_text, tidy
from eddl.data.table.names import numbered
from eddl.errors import require

BLOCK_CELLS = 700_000
SAMPLE_ROWS = 1000
_MOST_SPARSITY, _ANY_SPARSITY_CELLS = 2000, 100_000_000

Cells: TypeAlias = "pd.Series[Any]"  # a column, by the numbers of its rows


@dataclass
class Table:
    """What a format's reader gives. A block's columns count from 0, and its rows as in the file."""

    path: Path
    names: list[str]
    blocks: Callable[[Collection[int]], Iterable[pd.DataFrame]]  # these columns keep their spelling
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list, kw_only=True)
    notation: Notation = field(default_factory=Notation)
    declares: bool = False  # the format says whether there is a label. It is then in `label`.
    label: int | None = None
    nominal: Mapping[int, list[str]] = field(default_factory=dict)  # each one's declared values
    sparse: bool = False  # entries name only what they have, so any other feature is 0
    most_rows: int = 0  # if that is known beforehand
    first_test_row: int | None = None  # of an official test split
    ids: Mapping[str, Sequence[str]] = field(default_factory=dict)  # if no column has them
    open_cell: str | None = None  # the last one, if no line feed shows that it is whole

    def __post_init__(self) -> None:
        require_within(len(self.names), MOST_COLUMNS + 1, "columns", self.path)
        given, seen = list(map(tidy, self.names)), Counter[str]()
        taken, self.names = set(given), []
        for name, spare in zip(given, numbered(len(given)), strict=True):
            seen[name := name or (f"unnamed {spare}" if spare in taken else spare)] += 1
            self.names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        renamed = [new for old, new in zip(given, self.names, strict=True) if old not in ("", new)]
        if renamed:
            self.notes.append(f"Renamed columns whose names repeat: {', '.join(renamed)}.")

    @cached_property
    def sample(self) -> pd.DataFrame:
        """The first rows, which decide each column's role."""
        block = next((block for block in self.blocks(()) if len(block)), pd.DataFrame())
        require(len(block), f"{self.path} has no entries. Check that it was copied whole.")
        return block[:SAMPLE_ROWS].copy()

    def cells(self, column: int) -> list[str]:
        """Those of the sample that are not missing."""
        cells = (as_text(cell).strip() for cell in self.sample[column].dropna())
        return [cell for cell in cells if cell.lower() not in MISSING]


def texts_of(block: pd.DataFrame) -> pd.DataFrame:
    """The columns that the parser could not make numbers of."""
    return block.select_dtypes(exclude=["number", "bool"])


def parsable(block: pd.DataFrame) -> pd.DataFrame:
    """With numbered columns, in which whatever is not a number is text."""
    block = block.set_axis(range(block.shape[1]), axis=1)
    for column in [c for c, kind in enumerate(block.dtypes) if not _is_plain(kind)]:
        block[column] = block[column].astype(object).map(as_text, na_action="ignore").astype(object)
    return block


def _is_plain(kind: Any) -> bool:
    """pandas' own types have gaps that NumPy cannot hold."""
    return isinstance(kind, np.dtype) and kind.kind in "biuf"


def frame_table(frame: pd.DataFrame, path: Path) -> Table:
    names, rows = [*map(as_text, frame.columns)], frame.set_axis(range(1, len(frame) + 1)).iloc
    return Table(path, names, lambda _: (parsable(rows[span]) for span in spans(*frame.shape)))


def matrix_table(
    names: Sequence[str], values: Any, beside: Mapping[str, Any], path: Path, **facts: Any
) -> Table:
    """`values` is an array, an HDF5 dataset or a CSR array. The label is the last `beside` it."""
    rows, width = values.shape

    def blocks(_: object) -> Iterator[pd.DataFrame]:
        for span in spans(rows, width):
            dense = values[span].toarray() if hasattr(values, "toarray") else values[span]
            numbers = range(span.start + 1, span.stop + 1)
            block = pd.DataFrame(dense.astype(dense.dtype.newbyteorder("=")), numbers)
            for column, cells in enumerate(beside.values(), width):
                block[column] = pd.Series(cells[span], numbers, object)
            yield block

    facts = {
        "most_rows": rows,
        "declares": True,
        "label": width + len(beside) - 1 if beside else None,
    } | facts
    return Table(path, [*names, *beside], blocks, **facts)


def sparse_table(names: Sequence[str], csr: Any, labels: Any, path: Path, **facts: Any) -> Table:
    """`csr` has its values, their columns and the rows' ends. Entries hold the zeros too."""
    from scipy.sparse import csr_array  # slow to import, and most files do not need it

    matrix = csr_array(tuple(map(np.asarray, csr)), (len(csr[2]) - 1, len(names)))
    if (cells := matrix.shape[0] * len(names)) > _ANY_SPARSITY_CELLS:
        require_within(cells / matrix.nnz, _MOST_SPARSITY, "zeros for each other value", path)
    return matrix_table(names, matrix, labels, path, sparse=True, **facts)


def source_table(source: Source, path: Path) -> Table:
    """Entries as the table that they were read from, with its categories as text."""
    schema, features = source.schema, source.entries.features
    numeric = [place for place, (_, value) in enumerate(schema.origins) if value is None]
    texts = {name: np.full(len(features), None) for name in schema.categorical}
    for place, (name, value) in enumerate(schema.origins):
        if value is not None:
            texts[name][features[:, place] == 1] = value
    texts[schema.label] = np.array(schema.classes, object)[source.entries.labels]
    names = [schema.feature_names[place] for place in numeric]
    values = features[:, numeric] if schema.categorical else features
    return matrix_table(names, values, texts, path, sparse=source.sparse)


def spans(rows: int, width: int) -> Iterator[slice]:
    step = 1 + BLOCK_CELLS // (1 + width)
    return (slice(start, min(rows, start + step)) for start in range(0, rows, step))
