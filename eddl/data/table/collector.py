"""From rows of cells to entries, whichever format the rows came from."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from operator import itemgetter
from pathlib import Path

from eddl.data.entries import Entries
from eddl.data.purpose import Purpose
from eddl.data.schema import Schema
from eddl.data.settings import DataSettings
from eddl.data.source import Source
from eddl.data.table.cells import Notation, tidy
from eddl.data.table.columns import choose_columns
from eddl.data.table.features import Features
from eddl.data.table.header import Header
from eddl.data.table.labels import Labels, is_unlabelled
from eddl.data.table.rows import Row
from eddl.errors import BadInput, require


class Collector:
    """The header's sample decides the layout, and all rows must then fit it."""

    def __init__(
        self, header: Header, path: Path, settings: DataSettings, purpose: Purpose, separator: str
    ) -> None:
        self._header, self._path, self._purpose = header, path, purpose
        for row in header.body:
            self._require_width(row)
        self.columns = columns = choose_columns(header, settings, path, purpose)
        self._pick = _picker(columns.features)
        cells = chain.from_iterable(self._pick(row.cells) for row in header.body)
        self.features = Features(columns.names, Notation.of(cells, separator), path, purpose)
        self.labels = Labels("" if columns.label is None else header.names[columns.label], path)
        self.unlabelled: list[int] = []
        self._repeated: list[int] = []
        self._groups: list[str] = []
        self._ids: list[str] = []

    def add(self, row: Row) -> None:
        self._require_width(row)
        header, columns = self._header, self.columns
        if header.row and row.cells == header.row.cells:  # files joined end to end
            self._repeated.append(row.number)
        elif self.admit("" if columns.label is None else row.cells[columns.label], row.number):
            self.features.add(self._pick(row.cells), row.number)
            if columns.groups is not None:
                cell = row.cells[columns.groups]
                self._groups.append("" if is_unlabelled(cell) else tidy(cell))
            if columns.id is not None:
                self._ids.append(row.cells[columns.id].strip())

    def admit(self, label: str, row: int) -> bool:
        """Take a row's label, unless it should have one and has none."""
        if self.columns.label is not None and is_unlabelled(label):
            self.unlabelled.append(row)
            return False
        self.labels.add(label, row)
        return True

    def require_rows(self) -> None:
        require(
            len(self.labels) or not self.unlabelled,
            f"The label '{self.labels.column}' of {self._path} is empty. Set data.label=COLUMN.",
        )
        require(len(self.labels), f"{self._path} has no entries. Check that it was copied whole.")

    def finish(self) -> Source:
        self.require_rows()
        header, columns = self._header, self.columns
        names, values, feature_notes = self.features.finish()
        # A label that was only guessed must at least look like one.
        classes, codes, label_notes = self.labels.finish(
            checked=columns.label_is_guessed or not self._purpose.partial
        )
        notes = header.notes + columns.notes + feature_notes + label_notes
        left_out = [("repeat the header", self._repeated), ("have no label", self.unlabelled)]
        for why, numbers in left_out:
            if numbers:
                notes.append(f"Left out rows that {why}: {len(numbers):,}, first row {numbers[0]}.")
        return Source(
            Schema((len(names),), names, self.labels.column, classes),
            Entries(values, codes),
            notes=tuple(notes),
            groups=tuple(self._groups),
            ids={} if columns.id is None else {header.names[columns.id]: self._ids},
        )

    def _require_width(self, row: Row) -> None:
        cells, width = len(row.cells), len(self._header.names)
        if cells < width:
            remedy = "Mend or delete the row, or copy the file again if it is truncated."
        elif cells > width and "".join(row.cells[width:]).strip():
            remedy = "Mend the row: a cell that holds the separator needs quotation marks."
        else:
            return
        raise BadInput(
            f"{self._path}, row {row.number}: expected {width} cells, found {cells}. {remedy}"
        )


def _picker(places: list[int]) -> Callable[[list[str]], Sequence[str]]:
    """A slice is faster, and gives a row even of one cell or none."""
    first = min(places, default=0)
    if places == list(range(first, first + len(places))):
        return itemgetter(slice(first, first + len(places)))
    return itemgetter(*places)


def collect(
    header: Header, rest: Iterable[Row], path: Path, settings: DataSettings, purpose: Purpose
) -> Source:
    """For formats whose numbers have a decimal point."""
    collector = Collector(header, path, settings, purpose, ",")
    for row in chain(header.body, rest):
        collector.add(row)
    return collector.finish()
