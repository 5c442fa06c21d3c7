"""Find the columns that a model or a store needs in a table, by name or else by place."""

import re

from eddl.data.schema import Schema
from eddl.data.table.blocks import Table
from eddl.data.table.names import class_key, is_permission, is_unlabelled, match, numbered
from eddl.errors import BadInput, listed, require

_LISTABLE = re.compile(r"(.*\.)?[A-Z][A-Z\d_]*|\d+")  # a permission, or libsvm's index


def find_known(like: Schema, table: Table, free: list[int]) -> tuple[dict[int, str], int | None]:
    """The features among the `free` columns, and the label if only its place can tell."""
    wanted, names = like.columns, [table.names[column] for column in free]
    require(wanted, f"{table.path} is a table, but entries of shape {like.shape} are needed.")
    if not table.sparse and set(names) <= set(numbered(len(table.names))):
        table.notes.append("The columns have no names, so they are taken to be as in training.")
        places = dict(zip(_layout(like, table, free), free, strict=True))
        return {places[name]: name for name in wanted}, places.get(like.label)
    matched = dict(zip(wanted, match(wanted, names), strict=True))
    found = {free[place]: name for name, place in matched.items() if place is not None}
    lacking = [name for name, place in matched.items() if place is None]
    if table.sparse:
        _check_lists(like, lacking, sorted(table.names[c] for c in {*free} - {*found}), table)
    require(
        table.sparse or not lacking,
        f"{table.path} lacks {len(lacking):,} of the {len(wanted):,} features that are needed: "
        f"{listed(lacking)}. Add the columns, under these names.",
    )
    return found, None


def _layout(like: Schema, table: Table, free: list[int]) -> list[str]:
    """The names for a file with no header: the features alone, or as the training file had them."""
    wanted, trained, numbers = [*like.columns], [*like.layout], numbered(len(table.names))
    if not trained and {*wanted, like.label} <= {*numbers}:  # an older model's had no header either
        trained = numbers if numbers[-1] in (like.label, wanted[-1]) else []
    firsts, classes = table.cells(free[0]) if free else [], {*map(class_key, like.classes)}
    counts_rows = len({*firsts}) == len(firsts) > 2 and all(map(str.isdecimal, firsts))

    def holds_classes(place: int) -> bool:
        cells = table.cells(free[place])
        return all(is_unlabelled(cell) or class_key(cell) in classes for cell in cells)

    unlabelled = [name for name in trained if name != like.label]
    for names in (wanted, trained, unlabelled, [*wanted, like.label]):
        if len(names) != len(free) or (names != wanted and counts_rows and names[0] in wanted):
            continue
        if like.label not in names or names == numbers or like.is_regression:
            return names
        place = names.index(like.label)  # the other end is where a label might be instead
        if holds_classes(place) and not holds_classes(0 if place else -1):
            return names
    raise BadInput(
        f"{table.path} has no header and {len(numbers):,} columns, so it is not clear which are "
        f"the {len(wanted):,} features. Add a header, or name one more column's place with "
        "data.label=NUMBER."
    )


def _check_lists(like: Schema, lacking: list[str], unknown: list[str], table: Table) -> None:
    """What a list does not name is 0, which is true only of flags."""
    wanted = like.columns
    are_permissions = all(any(map(is_permission, each)) for each in (wanted, unknown or wanted))
    require(
        len(lacking) < len(wanted) or are_permissions,
        f"{table.path} has none of the features that are needed: {listed(wanted)}.",
    )
    odd = [name for name in lacking if not (_LISTABLE.fullmatch(name) or is_permission(name))]
    measured = [name for name in odd if like.centres.get(name)]
    require(
        not measured,
        f"{table.path} lists permissions, but the model also needs {listed(measured)}. Give it a "
        "table, or train on the permissions alone.",
    )
    if odd:
        table.notes.append(f"Taken as 0, though they do not look like permissions: {listed(odd)}.")
    if unknown:
        hint = " Check that both files count from 0, or both from 1."
        note = f"Left out as unknown: {listed(unknown)}."
        table.notes.append(note + hint if unknown[0].isdecimal() else note)
