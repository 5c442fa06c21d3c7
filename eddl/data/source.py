"""What every reader returns."""

from dataclasses import dataclass

from eddl.data.entries import Entries
from eddl.data.schema import Schema


@dataclass(frozen=True, eq=False)
class Source:
    """A file's entries, before they are split and before the schema has learnt its scaling."""

    schema: Schema
    entries: Entries
    test: Entries | None = None  # an official test split, which is not among `entries`
    notes: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # each entry's cell in the column `data.groups`
