"""Decide which column is the label, which are features, and which are left out."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import zip_longest
from pathlib import Path

from eddl.data.settings import DataSettings
from eddl.data.table.cells import is_missing, is_numeric, tidy
from eddl.data.table.header import Header
from eddl.errors import BadInput, require

LABEL_NAMES = {"label", "labels", "class", "target"}
_WEAKER_LABEL_NAMES = {"result", "outcome", "category", "categories", "malware", "is_malware"}
_ID_NAME = re.compile(
    r"(?i:#|index|idx|id|no\.?|nr\.?|row|row[ _]?(number|num|no)|unnamed: 0|md5|sha-?(1|256)"
    r"|.*[ _.-]id)|.*[a-z]I[dD]"
)
_COUNT = re.compile(r" *\d{1,18} *")


@dataclass(frozen=True)
class Columns:
    label: int
    features: list[int]
    groups: int | None
    notes: list[str]


def choose_columns(header: Header, settings: DataSettings, path: Path) -> Columns:
    names = header.names
    samples = list(zip_longest(names, *(row.cells for row in header.body), fillvalue=""))
    values = [[cell for cell in column[1:] if not is_missing(cell)] for column in samples]
    dropped = _select("drop", settings.drop, names, path)
    wanted = _select("columns", settings.columns, names, path)

    groups = None if settings.groups is None else _find("groups", settings.groups, names, path)

    notes = []
    if settings.label is not None:
        label = _find("label", settings.label, names, path)
        require(
            label not in dropped,
            f"data.drop leaves out '{names[label]}', which is the label. Take it off that list.",
        )
    else:
        label, why = _guess_label(names, [c for c in range(len(names)) if c not in dropped], path)
        notes.append(f"The label is '{names[label]}', {why}. Set data.label=COLUMN for another.")
    require(
        f"{names[label]} (2)" not in names,
        f"{path} has several columns called '{names[label]}'. Rename all but the label.",
    )

    require(
        groups != label,
        f"data.groups names the label '{names[label]}', whose classes are groups already. "
        "Leave the setting out, or name a column that divides them.",
    )

    features = sorted(set(wanted or range(len(names))) - {label, groups, *dropped})
    if not wanted:
        ids = [c for c in features if _is_id(names[c], values[c], c)]
        texts = [c for c in features if c not in ids and _is_text(values[c])]
        features = sorted(set(features).difference(ids, texts))
        for kind, columns in [("row numbers or ids", ids), ("text", texts)]:
            if columns:
                notes.append(f"Left out as {kind}: {listed([names[c] for c in columns])}.")
        suspects = [c for c in features if names[c].casefold() in LABEL_NAMES | _WEAKER_LABEL_NAMES]
        notes += [
            f"'{names[c]}' is a feature. If it gives the label away, set data.drop={names[c]}."
            for c in suspects
        ]
    require(
        features,
        f"{path} has no column of numbers to use as a feature beside the label '{names[label]}'. "
        "Check data.label, data.columns and data.drop.",
    )
    return Columns(label, features, groups, notes)


def listed(names: list[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"'{name}'" for name in names[:most]) + more


def _guess_label(names: list[str], columns: list[int], path: Path) -> tuple[int, str]:
    require(columns, f"data.drop leaves out every column of {path}. Shorten the list.")
    for conventional in (LABEL_NAMES, _WEAKER_LABEL_NAMES):
        found = [c for c in columns if names[c].casefold() in conventional]
        require(
            len(found) < 2,
            f"Any of {listed([names[c] for c in found])} could be the label of {path}. Set "
            "data.label=COLUMN, and leave out with data.drop=COLUMNS any that give it away.",
        )
        if found:
            return found[0], "going by its name"
    return columns[-1], "the last column"


def _is_id(name: str, values: list[str], column: int) -> bool:
    if not values:
        return False
    # A permission may be called READ_ID too, but its values repeat.
    if _ID_NAME.fullmatch(name) and len(set(values)) > max(2, len(values) / 2):
        return True
    if column > 0 or not all(_COUNT.fullmatch(value) for value in values):
        return False
    numbers = list(map(int, values))
    counts_up = len(numbers) >= 10 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    # pandas saves its index, shuffled or not, under an empty name.
    return counts_up or (name == "column_1" and sorted(numbers) == list(range(len(numbers))))


def _is_text(values: list[str]) -> bool:
    """Strict on purpose: a column of numbers with stray text must be an error, not left out."""
    return len(values) > 1 and sum(map(is_numeric, values)) < 0.05 * len(values)


def _select(key: str, choice: str | None, names: list[str], path: Path) -> set[int]:
    """The columns in a list such as `a,b,first..last`."""
    chosen: set[int] = set()
    if choice is None:
        return chosen
    for item in [choice] if choice in names else choice.split(","):
        ends = [item] if item.strip() in names else item.split("..", 1)
        places = [_find(key, end, names, path) for end in ends]
        chosen.update(range(min(places), max(places) + 1))
    return chosen


def _find(key: str, name: str, names: list[str], path: Path) -> int:
    """A column by its name, else by its name in another case, else by its place from 1."""
    name = tidy(name)
    folded = [other.casefold() for other in names]
    if name in names:
        return names.index(name)
    if folded.count(name.casefold()) == 1:
        return folded.index(name.casefold())
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    close = get_close_matches(name, names)
    hint = f"Did you mean {listed(close)}?" if close else f"It has {listed(names)}."
    raise BadInput(f"data.{key}: {path} has no column '{name}'. {hint}")
