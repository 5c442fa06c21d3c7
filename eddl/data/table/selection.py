"""Find the columns that the user names."""

from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from eddl.data.names import match
from eddl.data.table.cells import tidy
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
