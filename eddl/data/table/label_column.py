"""Decide which column is the label, when the user has not said."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from eddl.data.names import is_permission, match
from eddl.data.purpose import Purpose
from eddl.data.table.header import Header
from eddl.data.table.labels import class_key
from eddl.errors import listed, require

LABEL_NAMES = {"label", "labels", "class", "target"}
WEAKER_LABEL_NAMES = {"result", "outcome", "category", "categories", "malware", "is_malware"}


class Guess(NamedTuple):
    column: int | None
    notes: tuple[str, ...] = ()
    by_place: bool = False


def guess_label(header: Header, columns: list[int], path: Path, purpose: Purpose) -> Guess:
    names, like, is_used = header.names, purpose.like, purpose.label != "unused"
    if like and (place := match([like.label], [names[c] for c in columns])[0]) is not None:
        return Guess(columns[place])
    named = conventional_label(names, columns, path, is_used)
    if not (is_used and columns):
        return Guess(named)
    if named is not None:
        return Guess(named, _note(names[named], "going by its name"))
    last = columns[-1]
    found = {class_key(row.cells[last]) for row in header.body}
    if like and found.isdisjoint(map(class_key, like.classes)):
        return Guess(None)
    if is_permission(names[last]) and sum(map(is_permission, names)) > len(names) / 4:
        return Guess(None, ("There is no label: the last column is a permission like the rest.",))
    return Guess(last, _note(names[last], "the last column"), by_place=True)


def conventional_label(
    names: list[str], columns: Iterable[int], path: Path, needed: bool = True
) -> int | None:
    """The column whose name says that it is the label."""
    for conventional in (LABEL_NAMES, WEAKER_LABEL_NAMES):
        found = [c for c in columns if names[c].casefold() in conventional]
        require(
            len(found) < 2 or not needed,
            f"Any of {listed([names[c] for c in found])} could be the label of {path}. Set "
            "data.label=COLUMN, and leave out with data.drop=COLUMNS any that give it away.",
        )
        if found:
            return found[0]
    return None


def _note(name: str, why: str) -> tuple[str]:
    return (f"The label is '{name}', {why}. Set data.label=COLUMN for another.",)
