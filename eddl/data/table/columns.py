"""Decide which column is the label, which are features, and which are left out.

The user's settings come first, then the columns that a model or a store needs, and then guesses.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from eddl.data.dataset import Schema
from eddl.data.settings import DataSettings
from eddl.data.source import MOST_COLUMNS, TRAINING, Purpose, require_within
from eddl.data.table.cells import is_missing, is_numeric, tidy
from eddl.data.table.header import Header
from eddl.data.table.names import class_key, is_permission, is_unlabelled, match, numbered
from eddl.errors import BadInput, listed, require

_ID_NAME = re.compile(
    r"(?i:#|index|idx|id|no\.?|nr\.?|row|row[ _]?(number|num|no)|unnamed: 0|md5|sha-?(1|256)"
    r"|.*[ _.-]id)|.*[a-z]I[dD]"
)
_COUNT = re.compile(r" *\d{1,18} *")

LABEL_NAMES = {"label", "labels", "class", "target"}
WEAKER_LABEL_NAMES = {"result", "outcome", "category", "categories", "malware", "is_malware"}

_LISTABLE = re.compile(r"(.*\.)?[A-Z][A-Z\d_]*|\d+")  # a permission, or libsvm's index

Found = dict[str, int]  # from each needed feature to its column


@dataclass
class Columns:
    """The role of each of a table's columns, which are given by their places."""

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


def select(key: str, choice: str | None, names: list[str], path: Path) -> set[int]:
    """The columns in a list such as `a,b,first..last,READ_*`."""
    chosen: set[int] = set()
    if choice is None:
        return chosen
    for item in [choice] if choice in names else choice.split(","):
        if tidy(item) not in names and {"*", "?"} & set(item):
            pattern = tidy(item).casefold()
            found = {c for c, name in enumerate(names) if fnmatchcase(name.casefold(), pattern)}
            require(
                found, f"data.{key}: no column of {path} fits '{item}'. It has {listed(names)}."
            )
            chosen |= found
        else:
            ends = [item] if item.strip() in names else item.split("..", 1)
            places = [find(key, end, names, path) for end in ends]
            chosen.update(range(min(places), max(places) + 1))
    return chosen


def find(key: str, name: str, names: list[str], path: Path) -> int:
    """A column by its name, else by another spelling of that, else by its place from 1."""
    name = tidy(name)
    if (place := match([name], names)[0]) is not None:
        return place
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    close = get_close_matches(name, names)
    hint = f"Did you mean {listed(close)}?" if close else f"It has {listed(names)}."
    raise BadInput(f"data.{key}: {path} has no column '{name}'. {hint}")


class Guess(NamedTuple):
    """The column that is taken for the label when no setting names one."""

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


def find_known(
    like: Schema, header: Header, free: list[int], path: Path
) -> tuple[Found, list[str]]:
    """Among the `free` columns, with notes."""
    wanted, names = like.feature_names, [header.names[column] for column in free]
    require(wanted, f"{path} is a table, but images of shape {like.shape} are needed.")
    found = {n: free[p] for n, p in zip(wanted, match(wanted, names), strict=True) if p is not None}
    if header.sparse:
        return found, _notes_on_lists(
            like, found, [header.names[c] for c in {*free} - {*found.values()}], path
        )
    if set(names) <= set(numbered(len(header.names))):
        note = "The columns have no names, so they are taken to be in the order of training."
        return _by_place(like, found, header, free, path), [note]
    lacking = [name for name in wanted if name not in found]
    require(
        not lacking,
        f"{path} lacks {len(lacking):,} of the {len(wanted):,} features that are needed: "
        f"{listed(lacking)}. Add the columns, under these names.",
    )
    return found, []


def holds_classes(header: Header, column: int, like: Schema) -> bool:
    known = set(map(class_key, like.classes))
    cells = {row.cells[column] for row in header.body}
    return all(is_unlabelled(cell) or class_key(cell) in known for cell in cells)


def _notes_on_lists(like: Schema, found: Found, unknown: list[str], path: Path) -> list[str]:
    wanted = like.feature_names
    require(
        found or all(any(map(is_permission, each)) for each in (wanted, unknown or wanted)),
        f"{path} has none of the features that are needed: {listed(wanted)}.",
    )
    others = [
        n for n in wanted if n not in found and not (_LISTABLE.fullmatch(n) or is_permission(n))
    ]
    means = dict(zip(wanted, like.offset, strict=False))
    measured = [name for name in others if means.get(name)]
    require(
        not measured,
        f"{path} lists permissions, but the model also needs {listed(measured)}. Give it a table, "
        "or train on the permissions alone.",
    )
    notes = [f"Taken as 0, though they do not look like permissions: {listed(others)}."] * bool(
        others
    )
    if unknown:
        hint = " Check that both files count from 0, or both from 1." * unknown[0].isdecimal()
        notes.append(f"Left out as unknown: {listed(sorted(unknown))}.{hint}")
    return notes


def _by_place(like: Schema, found: Found, header: Header, free: list[int], path: Path) -> Found:
    wanted, names = like.feature_names, header.names
    in_order = dict(zip(wanted, free, strict=False))
    if len(free) == len(wanted):
        return in_order
    firsts = {row.cells[0].strip() for row in header.body}
    counts_rows = len(firsts) == len(header.body) > 2 and all(map(str.isdecimal, firsts))
    # It is laid out as the file of training was, which had no header either.
    if len(found) == len(wanted) and like.label in names and names[-1] in (like.label, wanted[-1]):
        fits = not (counts_rows and 0 in found.values())
    else:
        found, fits = in_order, len(free) == len(wanted) + 1 and not counts_rows
        fits = fits and holds_classes(header, free[-1], like)
        fits = fits and not holds_classes(header, free[0], like)
    require(
        fits,
        f"{path} has no header and {len(names):,} columns, so it is not clear which are the "
        f"{len(wanted):,} features. Add a header, or name one more column's place with "
        "data.label=NUMBER.",
    )
    return found
