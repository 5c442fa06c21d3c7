"""Decide which column is the label, which are features, and which are left out.

The user's settings come first, then the columns that a model or a store needs, and then guesses.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from eddl.data.schema import Schema
from eddl.data.settings import DataSettings
from eddl.data.source import Purpose
from eddl.data.table.blocks import Table, texts_of
from eddl.data.table.cells import is_numeric, tidy
from eddl.data.table.names import class_key, is_permission, is_unlabelled, match, numbered
from eddl.errors import BadInput, listed, require

LABEL_NAMES = {"label", "labels", "class", "target"}
_WEAKER_LABEL_NAMES = {"result", "outcome", "category", "categories", "malware", "is_malware"}
_ID_NAME = re.compile(
    r"(?i:#|index|idx|id|no\.?|nr\.?|row|row[ _]?(number|num|no)|unnamed: 0|md5|sha-?(1|256)"
    r"|.*[ _.-]id)|.*[a-z]I[dD]"
)
_LISTABLE = re.compile(r"(.*\.)?[A-Z][A-Z\d_]*|\d+")  # a permission, or libsvm's index


@dataclass
class Columns:
    """The role of each of a table's columns, which are given by their places."""

    label: int | None = None
    features: dict[int, str] = field(default_factory=dict)  # named as a model or a store has them
    categorical: set[int] = field(default_factory=set)  # those that are, whatever their cells
    groups: int | None = None
    id: int | None = None  # what tells the rows apart
    label_is_guessed: bool = False


def choose_columns(table: Table, settings: DataSettings, purpose: Purpose) -> Columns:
    """It adds what it has guessed to the table's notes."""
    names, path, like, chosen = table.names, table.path, purpose.like, Columns()
    dropped, wanted = (
        select(key, getattr(settings, key), names, path) for key in ("drop", "columns")
    )
    if settings.groups is not None:
        chosen.groups = find("groups", settings.groups, names, path)
    label = table.label if settings.label is None else find("label", settings.label, names, path)
    require(table.label in (None, label), f"{path} has labels of its own. Leave out data.label.")
    require(
        label not in dropped,
        f"data.drop leaves out '{names[label or 0]}', which is the label. Shorten the list.",
    )
    kept = [c for c in range(len(names)) if c not in dropped and c != label]
    if like:
        chosen.features, by_place = _known(like, table, kept)
        chosen.categorical = {c for c, name in chosen.features.items() if name in like.categorical}
        label, kept = by_place if label is None else label, sorted({*kept} - {*chosen.features})
    if label is None and not table.declares and kept:
        label, chosen.label_is_guessed = _guess_label(table, kept, settings, purpose)
    require(
        label is not None or purpose.label != "needed",
        f"{path} has no label. Add a column called label, or name one with data.label=COLUMN.",
    )
    if label is not None and purpose.label != "unused":
        chosen.label, name = label, names[label]
        require(
            f"{name} (2)" not in names, f"{path} has several columns called '{name}'. Rename some."
        )
        require(
            chosen.groups != label,
            f"data.groups names the label '{name}', whose classes are groups already. Leave it out.",
        )

    rest = [c for c in kept if c not in (label, chosen.groups) and (c in wanted or not wanted)]
    ids = [] if wanted else [c for c in rest if _is_id(table, c, purpose)]
    if (purpose.label == "unused" or purpose.partial) and not wanted:
        texts = [c for c in sorted({*rest} & {*texts_of(table.sample)}) if is_text(table.cells(c))]
        named = [c for c in rest if like and _ID_NAME.fullmatch(names[c])]
        chosen.id = next(iter(ids + texts + named), None)
    if like:
        return chosen
    chosen.features = {c: names[c] for c in sorted({*rest} - {*ids})}
    chosen.categorical = select("categorical", settings.categorical, names, path)
    if settings.max_categories and purpose.new_categories != "never":
        chosen.categorical |= {c for c, values in table.nominal.items() if len(values) > 2}
    if ids:
        table.notes.append(f"Left out as row numbers or ids: {listed([names[c] for c in ids])}.")
    table.notes += [
        f"'{name}' is a feature. If it gives the label away, set data.drop={name}."
        for name in chosen.features.values()
        if not wanted and name.casefold() in LABEL_NAMES | _WEAKER_LABEL_NAMES
    ]
    return chosen


def is_text(cells: list[str]) -> bool:
    return sum(map(is_numeric, cells)) < 0.05 * len(cells)


def _is_id(table: Table, column: int, purpose: Purpose) -> bool:
    name = table.names[column]
    if not ((is_named := _ID_NAME.fullmatch(name)) or column == 0) or not (
        cells := table.cells(column)
    ):
        return False
    distinct = len(set(cells))
    # A permission may be called READ_ID too, but its values repeat. A batch may have few rows.
    few = purpose.partial and distinct == len(cells) and not is_permission(name)
    if is_named and (few or distinct > max(2, len(cells) / 2)):
        return True
    if column > 0 or not all(re.fullmatch(r"\d{1,18}", cell) for cell in cells):
        return False
    numbers = list(map(int, cells))
    counts_up = len(cells) >= 10 and numbers == list(range(numbers[0], numbers[0] + len(cells)))
    # pandas saves its index, shuffled or not, under an empty name.
    has_header, is_whole = table.names[1:2] != ["column_2"], max(numbers) < len(cells)
    return counts_up or (name == "column_1" and distinct == len(cells) and (has_header or is_whole))


def select(key: str, choice: str | None, names: list[str], path: Path) -> set[int]:
    """The columns in a list such as `a,b,first..last,READ_*`."""
    chosen: set[int] = set()
    for item in [] if choice is None else [choice] if choice in names else choice.split(","):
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
    if (place := match([name := tidy(name)], names)[0]) is not None:
        return place
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    close = get_close_matches(name, names)
    hint = f"Did you mean {listed(close)}?" if close else f"It has {listed(names)}."
    raise BadInput(f"data.{key}: {path} has no column '{name}'. {hint}")


def _guess_label(
    table: Table, columns: list[int], settings: DataSettings, purpose: Purpose
) -> tuple[int | None, bool]:
    """With whether only its place speaks for it."""
    names, like, is_used, last = table.names, purpose.like, purpose.label != "unused", columns[-1]
    if like and (place := match([like.label], [names[c] for c in columns])[0]) is not None:
        return columns[place], False
    label, why = conventional_label(names, columns, table.path, is_used), "going by its name"
    nominal = [c for c in columns if c in table.nominal and settings.max_categories]
    if label is None and len(nominal) == 1 and not settings.is_regression:
        label, why = nominal[0], "the only nominal attribute"
    if not is_used:
        return label, False
    if by_place := label is None:
        if like and {*map(class_key, table.cells(last))}.isdisjoint(map(class_key, like.classes)):
            return None, False
        if is_permission(names[last]) and sum(map(is_permission, names)) > len(names) / 4:
            table.notes.append("There is no label: the last column is a permission like the rest.")
            return None, False
        label, why = last, "the last column"
    table.notes.append(
        f"The label is '{names[label or 0]}', {why}. Set data.label=COLUMN for another."
    )
    return label, by_place


def conventional_label(
    names: list[str], columns: Iterable[int], path: Path, needed: bool = True
) -> int | None:
    """The column whose name says that it is the label."""
    for conventional in (LABEL_NAMES, _WEAKER_LABEL_NAMES):
        if found := [c for c in columns if names[c].casefold() in conventional]:
            require(
                len(found) < 2 or not needed,
                f"Any of {listed([names[c] for c in found])} could be the label of {path}. Set "
                "data.label=COLUMN, and leave out with data.drop=COLUMNS any that give it away.",
            )
            return found[0]
    return None


def _known(like: Schema, table: Table, free: list[int]) -> tuple[dict[int, str], int | None]:
    """The columns that `like` needs among the `free` ones, and its label if places must tell."""
    wanted, names, path = like.columns, [table.names[c] for c in free], table.path
    require(wanted, f"{path} is a table, but entries of shape {like.shape} are needed.")
    if not table.sparse and set(names) <= set(numbered(len(table.names))):
        table.notes.append("The columns have no names, so they are taken to be as in training.")
        places = dict(zip(_layout(like, table, free), free, strict=True))
        return {places[name]: name for name in wanted}, places.get(like.label)
    found = {free[p]: n for n, p in zip(wanted, match(wanted, names), strict=True) if p is not None}
    lacking = sorted({*wanted} - {*found.values()}, key=wanted.index)
    if table.sparse:
        _check_lists(like, lacking, sorted(table.names[c] for c in {*free} - {*found}), table)
    elif lacking:
        raise BadInput(
            f"{path} lacks {len(lacking):,} of the {len(wanted):,} features that are needed: "
            f"{listed(lacking)}. Add the columns, under these names."
        )
    return found, None


def _layout(like: Schema, table: Table, free: list[int]) -> list[str]:
    """The names of a file that has no header: it is like that of training, or has only features."""
    wanted, own, firsts = (
        list(like.columns),
        list(like.layout),
        table.cells(free[0]) if free else [],
    )
    known, everything = {*map(class_key, like.classes)}, numbered(len(table.names))
    counts_rows = len({*firsts}) == len(firsts) > 2 and all(map(str.isdecimal, firsts))

    def holds_classes(column: int) -> bool:
        return all(is_unlabelled(cell) or class_key(cell) in known for cell in table.cells(column))

    if (
        not own
        and {*wanted, like.label} <= {*everything}
        and everything[-1] in (like.label, wanted[-1])
    ):
        own = everything  # an older model, whose file had no header either
    for names in (wanted, own, [n for n in own if n != like.label], [*wanted, like.label]):
        if len(names) != len(free) or (names != wanted and counts_rows and names[0] in wanted):
            continue
        if like.label not in names or names == everything or like.is_regression:
            return names
        place = names.index(like.label)  # the other end is where a label might be instead
        if holds_classes(free[place]) and not holds_classes(free[0 if place else -1]):
            return names
    raise BadInput(
        f"{table.path} has no header and {len(table.names):,} columns, so it is not clear which are "
        f"the {len(wanted):,} features. Add a header, or name one more column with data.label=NUMBER."
    )


def _check_lists(like: Schema, lacking: list[str], unknown: list[str], table: Table) -> None:
    wanted = like.columns
    require(
        len(lacking) < len(wanted)
        or all(any(map(is_permission, each)) for each in (wanted, unknown or wanted)),
        f"{table.path} has none of the features that are needed: {listed(wanted)}.",
    )
    others = [name for name in lacking if not (_LISTABLE.fullmatch(name) or is_permission(name))]
    measured = [name for name in others if like.centres.get(name)]
    require(
        not measured,
        f"{table.path} lists permissions, but the model also needs {listed(measured)}. Give it a "
        "table, or train on the permissions alone.",
    )
    if others:
        table.notes.append(
            f"Taken as 0, though they do not look like permissions: {listed(others)}."
        )
    if unknown:
        hint = (
            " Check that both files count from 0, or both from 1." if unknown[0].isdecimal() else ""
        )
        table.notes.append(f"Left out as unknown: {listed(unknown)}.{hint}")
