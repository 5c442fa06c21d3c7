"""Decide which column is the label, which are features, and which are left out.

The user's settings come first, then the columns that a model or a store needs, and then guesses.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from eddl.data.settings import DataSettings
from eddl.data.source import Purpose
from eddl.data.table.blocks import Table, texts_of
from eddl.data.table.cells import is_numeric, tidy
from eddl.data.table.known import find_known
from eddl.data.table.names import class_key, is_permission, match
from eddl.errors import BadInput, listed, require

LABEL_NAMES = {"label", "labels", "class", "target"}
_WEAKER_LABEL_NAMES = {"result", "outcome", "category", "categories", "malware", "is_malware"}
_ID_NAME = re.compile(
    r"(?i:#|index|idx|id|no\.?|nr\.?|row|row[ _]?(number|num|no)|unnamed: 0|md5|sha-?(1|256)"
    r"|.*[ _.-]id)|.*[a-z]I[dD]"
)


@dataclass
class Columns:
    """The role of each of a table's columns, which are given by their places."""

    label: int | None = None
    features: dict[int, str] = field(default_factory=dict)  # named as a model or a store has them
    categorical: set[int] = field(default_factory=set)  # those that are, whatever their cells
    groups: int | None = None
    id: int | None = None  # what tells the rows apart
    label_is_guessed: bool = False

    @property
    def beside(self) -> set[int]:
        """Those that are wanted, though they are no features."""
        return {column for column in (self.label, self.groups, self.id) if column is not None}


def choose_columns(table: Table, settings: DataSettings, purpose: Purpose) -> Columns:
    """It adds what it has guessed to the table's notes."""
    names, path, like, chosen = table.names, table.path, purpose.like, Columns()
    dropped = select("drop", settings.drop, names, path)
    wanted = select("columns", settings.columns, names, path)
    if settings.groups is not None:
        chosen.groups = find("groups", settings.groups, names, path)
    label = table.label if settings.label is None else find("label", settings.label, names, path)
    require(table.label in (None, label), f"{path} has labels of its own. Leave out data.label.")
    require(label not in dropped, "data.drop names the column which is the label. Take that off.")
    free = [c for c in range(len(names)) if c not in dropped and c != label]
    if like:
        chosen.features, by_place = find_known(like, table, free)
        chosen.categorical = {c for c, name in chosen.features.items() if name in like.categorical}
        label = by_place if label is None else label
        free = [c for c in free if c not in chosen.features]
    if label is None and free and not table.declares:
        label, chosen.label_is_guessed = _guess_label(table, free, settings, purpose)
    require(
        label is not None or purpose.label != "needed",
        f"{path} has no label. Add a column called label, or name one with data.label=COLUMN.",
    )
    if label is not None and purpose.label != "unused":
        chosen.label, name = label, names[label]
        require(f"{name} (2)" not in names, f"{path} has several columns called '{name}'.")
        require(chosen.groups != label, f"data.groups names the label '{name}'. Leave it out.")

    rest = [c for c in free if c not in (label, chosen.groups) and (c in wanted or not wanted)]
    ids = [] if wanted else [c for c in rest if _is_id(table, c, purpose)]
    if (purpose.label == "unused" or purpose.partial) and not wanted:
        texts = [c for c in sorted({*rest} & {*texts_of(table.sample)}) if _is_text(table.cells(c))]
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


def _is_text(cells: list[str]) -> bool:
    return sum(map(is_numeric, cells)) < 0.05 * len(cells)


def _is_id(table: Table, column: int, purpose: Purpose) -> bool:
    name = table.names[column]
    is_named = _ID_NAME.fullmatch(name)
    cells = table.cells(column) if is_named or column == 0 else []
    are_distinct = 0 < len(set(cells)) == len(cells)
    # A permission may be called READ_ID too, but its values repeat. A batch may have few rows.
    few = purpose.partial and are_distinct and not is_permission(name)
    if is_named and (few or len(set(cells)) > max(2, len(cells) / 2)):
        return True
    if column > 0 or not (are_distinct and all(re.fullmatch(r"\d{1,18}", cell) for cell in cells)):
        return False
    numbers = list(map(int, cells))
    counts_up = len(cells) >= 10 and numbers == list(range(numbers[0], numbers[0] + len(cells)))
    # pandas saves its index, shuffled or not, under an empty name.
    has_header, is_whole = table.names[1:2] != ["column_2"], max(numbers) < len(cells)
    return counts_up or (name == "column_1" and (has_header or is_whole))


def select(key: str, choice: str | None, names: list[str], path: Path) -> set[int]:
    """The columns in a list such as `a,b,first..last,READ_*`."""
    chosen: set[int] = set()
    for item in [] if choice is None else [choice] if choice in names else choice.split(","):
        if tidy(item) not in names and {"*", "?"} & set(item):
            pattern = tidy(item).casefold()
            found = {c for c, name in enumerate(names) if fnmatchcase(name.casefold(), pattern)}
            require(found, f"data.{key}: no column fits '{item}'. {path} has {listed(names)}.")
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
        if label != last and 1 < len({*table.cells(last)}) <= len(table.nominal[label]):
            table.warnings.append(
                f"The label is '{names[label]}', but the last column, '{names[last]}', could be it "
                "too. Name the label with data.label=COLUMN."
            )
    if not is_used:
        return label, False
    if by_place := label is None:
        if like and {*map(class_key, table.cells(last))}.isdisjoint(map(class_key, like.classes)):
            return None, False
        if is_permission(names[last]) and sum(map(is_permission, names)) > len(names) / 4:
            table.notes.append("There is no label: the last column is a permission like the rest.")
            return None, False
    label, why = (last, "the last column") if label is None else (label, why)
    table.notes.append(f"The label is '{names[label]}', {why}. Set data.label=COLUMN for another.")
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
