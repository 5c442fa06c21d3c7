"""What all readers share: what a file is read for, what comes of it, and how large it may be.

The limits refuse a wrong or hostile file before it fills memory.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from eddl.data.dataset import Entries
from eddl.data.schema import Schema
from eddl.errors import require

MOST_BYTES = 2_000_000_000  # unpacked
MOST_LINE_BYTES = 16_000_000
MOST_COLUMNS = 100_000
MOST_CELLS = 1_000_000_000
# Permission tables shrink up to 60 times, and a file of one repeated row about 1,000 times.
MOST_RATIO = 250
ANY_RATIO_BYTES = 16_000_000


def require_within(amount: float, most: float, what: str, path: Path) -> None:
    require(
        amount <= most or os.environ.get("EDDL_NO_LIMITS") == "1",
        f"{path} is past the limit of {most:,} {what}. Make it smaller, or set EDDL_NO_LIMITS=1.",
    )


def require_unpackable(unpacked: int, path: Path) -> None:
    require_within(unpacked, MOST_BYTES, "bytes", path)
    if unpacked > ANY_RATIO_BYTES:
        require_within(unpacked / path.stat().st_size, MOST_RATIO, "times its packed size", path)


@dataclass(frozen=True)
class Purpose:
    """What a file is read for, which decides what it must hold. The default is training."""

    label: Literal["needed", "optional", "unused"] = "needed"
    partial: bool = False  # it joins other entries or is only scored, so any classes will do
    like: Schema | None = None  # a model's or a store's: read these features, in this order
    most_cells: int = MOST_CELLS
    # What becomes of a category that `like` lacks. With "never", no column is categorical.
    new_categories: Literal["none", "added", "never"] = "none"


TRAINING = Purpose()


@dataclass(frozen=True, eq=False)
class Source:
    """A file's entries, before they are split and before the schema has learnt its scaling.

    If the schema names no label, the entries' labels are all 0.
    """

    schema: Schema
    entries: Entries
    test: Entries | None = None  # an official test split, which is not among `entries`
    notes: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # each entry's cell in the column `data.groups`
    ids: Mapping[str, Sequence[str]] = field(default_factory=dict)  # a column that names them
    sparse: bool = False  # it names only what its entries have, so any other feature is 0
    grows: bool = False  # entries are added at its end, which must not move others between splits
    label_is_guessed: bool = False  # it is merely the last column
    warnings: tuple[str, ...] = ()  # reasons not to trust a model of it
    vocabulary: int = 0  # of a user's Dataset whose inputs may be tokens

    def everything(self) -> Entries:
        return self.entries if self.test is None else Entries.joined([self.entries, self.test])
