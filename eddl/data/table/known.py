"""Find the columns that a model or a store needs."""

import re
from pathlib import Path

from eddl.data.names import is_permission, match, numbered
from eddl.data.schema import Schema
from eddl.data.table.header import Header
from eddl.data.table.labels import class_key, is_unlabelled
from eddl.errors import listed, require

_LISTABLE = re.compile(r"(.*\.)?[A-Z][A-Z\d_]*|\d+")  # a permission, or libsvm's index

Found = dict[str, int]  # from each needed feature to its column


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
