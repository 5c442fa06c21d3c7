"""Decide which column is the label, which are features, and which are left out."""

import re
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from eddl.data.limits import MOST_COLUMNS, require_within
from eddl.data.names import is_permission
from eddl.data.purpose import TRAINING, Purpose
from eddl.data.settings import DataSettings
from eddl.data.table.cells import is_missing, is_numeric
from eddl.data.table.header import Header
from eddl.data.table.known import find_known
from eddl.data.table.label_column import LABEL_NAMES, WEAKER_LABEL_NAMES, guess_label
from eddl.data.table.selection import find, select
from eddl.errors import BadInput, listed, require

__all__ = ["LABEL_NAMES", "Columns", "choose_columns", "listed"]

_ID_NAME = re.compile(
    r"(?i:#|index|idx|id|no\.?|nr\.?|row|row[ _]?(number|num|no)|unnamed: 0|md5|sha-?(1|256)"
    r"|.*[ _.-]id)|.*[a-z]I[dD]"
)
_COUNT = re.compile(r" *\d{1,18} *")


@dataclass
class Columns:
    label: int | None = None
    features: list[int] = field(default_factory=list)
    groups: int | None = None
    notes: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # the features', as a model or a store has them
    id: int | None = None  # what tells the rows apart
    label_is_guessed: bool = False


def choose_columns(
    header: Header, settings: DataSettings, path: Path, purpose: Purpose = TRAINING
) -> Columns:
    names, chosen = header.names, Columns()
    dropped = select("drop", settings.drop, names, path)
    wanted = select("columns", settings.columns, names, path)
    if settings.groups is not None:
        chosen.groups = find("groups", settings.groups, names, path)
    label = header.label if settings.label is None else find("label", settings.label, names, path)
    if label in dropped:
        raise BadInput(
            f"data.drop leaves out '{names[label]}', which is the label. Take it off that list."
        )
    kept = [c for c in range(len(names)) if c not in dropped and c != label]
    require(kept or not dropped, f"data.drop leaves out every column of {path}. Shorten the list.")

    if purpose.like:
        known, chosen.notes = find_known(purpose.like, header, kept, path)
        chosen.names, chosen.features = list(known), list(known.values())
        kept = sorted({*kept} - {*chosen.features})
    if label is None and not header.declares:
        label, notes, chosen.label_is_guessed = guess_label(header, kept, path, purpose)
        chosen.notes += notes
    require(
        label is not None or purpose.label != "needed",
        f"{path} has no label. Add a column called label, or name one with data.label=COLUMN.",
    )
    if label is not None and purpose.label != "unused":
        chosen.label = label
        require(
            f"{names[label]} (2)" not in names,
            f"{path} has several columns called '{names[label]}'. Rename all but the label.",
        )
        require(
            chosen.groups != label,
            f"data.groups names the label '{names[label]}', whose classes are groups already. "
            "Leave the setting out, or name a column that divides them.",
        )

    rest = [c for c in kept if c not in (label, chosen.groups) and (c in wanted or not wanted)]
    ids, texts = ([], []) if wanted else _ids_and_texts(header, rest, purpose)
    if purpose.label == "unused" or purpose.partial:
        named = [c for c in rest if purpose.like and _ID_NAME.fullmatch(names[c])]
        chosen.id = next(iter(ids + texts + named), None)
    if purpose.like:
        return chosen

    chosen.features = sorted(set(rest).difference(ids, texts))
    chosen.names = [names[c] for c in chosen.features]
    for kind, columns in [("row numbers or ids", ids), ("text", texts)]:
        if columns:
            chosen.notes.append(f"Left out as {kind}: {listed([names[c] for c in columns])}.")
    chosen.notes += [
        f"'{name}' is a feature. If it gives the label away, set data.drop={name}."
        for name in chosen.names
        if not wanted and name.casefold() in LABEL_NAMES | WEAKER_LABEL_NAMES
    ]
    may_be_bare = header.sparse and (purpose.partial or label is None)  # an app may ask for nothing
    beside = "" if label is None else f" beside the label '{names[label]}'"
    require(
        chosen.features or may_be_bare,
        f"{path} has no column of numbers to use as a feature{beside}. "
        "Check data.label, data.columns and data.drop.",
    )
    require_within(len(chosen.features), MOST_COLUMNS, "columns", path)
    return chosen


def _ids_and_texts(
    header: Header, columns: list[int], purpose: Purpose
) -> tuple[list[int], list[int]]:
    samples = list(zip_longest(header.names, *(row.cells for row in header.body), fillvalue=""))
    values = {c: [cell for cell in samples[c][1:] if not is_missing(cell)] for c in columns}
    ids = [c for c in columns if _is_id(header.names, values[c], c, purpose)]
    return ids, [c for c in columns if c not in ids and _is_text(values[c], purpose)]


def _is_id(names: list[str], values: list[str], column: int, purpose: Purpose) -> bool:
    name, are_distinct = names[column], len(set(values)) == len(values)
    if not values:
        return False
    # A permission may be called READ_ID too, but its values repeat.
    few = purpose.partial and are_distinct and not is_permission(name)  # rows, to be stored
    if _ID_NAME.fullmatch(name) and (few or len(set(values)) > max(2, len(values) / 2)):
        return True
    if column > 0 or not all(_COUNT.fullmatch(value) for value in values):
        return False
    numbers = list(map(int, values))
    counts_up = len(numbers) >= 10 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    # pandas saves its index, shuffled or not, under an empty name.
    is_whole, has_header = sorted(numbers) == list(range(len(numbers))), names[1:2] != ["column_2"]
    return counts_up or (name == "column_1" and (is_whole or (has_header and are_distinct)))


def _is_text(values: list[str], purpose: Purpose) -> bool:
    """Strict on purpose: a column of numbers with stray text must be an error, not left out."""
    enough = len(values) > (0 if purpose.partial else 1)
    return enough and sum(map(is_numeric, values)) < 0.05 * len(values)
