"""What every reader returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from eddl.data.entries import Entries
from eddl.data.schema import Schema


@dataclass(frozen=True, eq=False)
class Source:
    """A file's entries, before they are split and before the schema has learnt its scaling.

    Entries without labels have no classes, and all their labels are 0.
    """

    schema: Schema
    entries: Entries
    test: Entries | None = None  # an official test split, which is not among `entries`
    notes: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # each entry's cell in the column `data.groups`
    ids: Mapping[str, Sequence[str]] = field(default_factory=dict)  # a column that names them
    sparse: bool = False  # it names only what its entries have, so any other feature is 0
    grows: bool = False  # entries are added at its end, which must not move others between splits

    def everything(self) -> Entries:
        if self.test is None:
            return self.entries
        parts = self.entries, self.test
        return Entries(
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.labels for part in parts]),
        )
