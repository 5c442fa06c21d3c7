"""Find the columns that the user names, or that a model needs."""

from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from eddl.data.names import is_permission, match, numbered
from eddl.data.schema import Schema
from eddl.data.table.cells import tidy
from eddl.data.table.header import Header
from eddl.data.table.labels import class_key, is_unlabelled
from eddl.errors import BadInput, listed, require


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


def find_known(
    like: Schema, header: Header, free: list[int], path: Path
) -> tuple[dict[str, int], list[str]]:
    """The columns of a model's or a store's features among the `free` ones, and notes."""
    wanted, names = like.feature_names, [header.names[column] for column in free]
    require(wanted, f"{path} is a table, but images of shape {like.shape} are needed.")
    found = {n: free[p] for n, p in zip(wanted, match(wanted, names), strict=True) if p is not None}
    if header.sparse:
        permissions = all(any(map(is_permission, each)) for each in (wanted, names or wanted))
        require(
            found or permissions,
            f"{path} has none of the features that are needed: {listed(list(wanted))}.",
        )
        unknown = [header.names[column] for column in sorted({*free} - {*found.values()})]
        return found, [f"Left out as unknown: {listed(unknown)}."] * bool(unknown)
    if set(names) <= set(numbered(len(header.names))):
        is_labelled = len(free) == len(wanted) + 1 and len(found) < len(wanted)
        if len(free) == len(wanted) or (is_labelled and _holds_classes(header, free[-1], like)):
            note = "The columns have no names, so they are taken to be in the order of training."
            return dict(zip(wanted, free, strict=False)), [note]
    lacking = [name for name in wanted if name not in found]
    require(
        not lacking,
        f"{path} lacks {len(lacking):,} of the {len(wanted):,} features that are needed: "
        f"{listed(lacking)}. Add the columns, under these names.",
    )
    return found, []


def _holds_classes(header: Header, column: int, like: Schema) -> bool:
    """Whether it could be the label, while the first column could not be a row number."""
    known = set(map(class_key, like.classes))
    cells = [row.cells[column] for row in header.body]
    firsts = {row.cells[0] for row in header.body}
    counts_rows = len(firsts) == len(cells) and all(map(str.isdecimal, firsts))
    return not counts_rows and all(is_unlabelled(c) or class_key(c) in known for c in cells)
