"""Read JSON and JSON lines: each app's list of permissions, or a table's rows as objects."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from eddl.data.formats.permissions import Lists
from eddl.data.source import MOST_LINE_BYTES, Purpose, require_within
from eddl.data.table.blocks import BLOCK_CELLS, SAMPLE_ROWS, Table, parsable
from eddl.data.table.cells import as_text
from eddl.data.table.columns import conventional_label, find
from eddl.data.table.names import match, numbered
from eddl.errors import BadInput, listed, require

_START = re.compile(r'\s*(\[\s*([\[{\]]|"[^"]*"(\s*,\s*"[^"]*")*\s*\])|\{\s*["}])')
_NOT_RECORDS = 'is not one object an entry. Save it with orient="records", or use a data.loader.'

Record = tuple[int, dict[str, Any]]  # with its line, or its place in an array


def is_json(start: Iterable[str]) -> bool:
    return _START.match("".join(start)) is not None


def json_table(
    lines: Callable[[], Iterator[str]], path: Path, label: str | None, purpose: Purpose
) -> Table:
    sample = [record for _, record in islice(_records(lines(), path), SAMPLE_ROWS)]
    require(sample, f"{path} has no entries. Check how it was saved.")
    require(not {"columns", "data"} <= sample[0].keys(), f"{path} {_NOT_RECORDS}")
    require("user_data" not in sample[0], f"{path} is by user, as in LEAF. Use a data.loader.")
    keys = list(dict.fromkeys(chain(*sample)))
    lists = [key for key in keys if any(_is_list(key, record.get(key)) for record in sample)]
    is_table = sum(isinstance(value, int | float) for value in sample[0].values()) > 2
    lists = [key for key in lists if key.casefold() == "permissions"] or ([] if is_table else lists)
    require(len(lists) < 2, f"{path} has several lists an entry. Call one of them 'permissions'.")
    if lists:
        keys.remove(lists[0])
        return _lists_table(_records(lines(), path), lists[0], keys, path, label, purpose)
    keys = list(dict.fromkeys(key for record in sample for key in _flat(record, path)))
    require_within(len(keys) * len(sample), purpose.most_cells, "cells", path)

    def blocks(_: object) -> Iterator[pd.DataFrame]:
        records = ((number, _flat(record, path)) for number, record in _records(lines(), path))
        while some := list(islice(records, 1 + BLOCK_CELLS // (1 + len(keys)))):
            numbers, rows = zip(*some, strict=True)
            if late := sorted({*chain(*rows)} - {*keys}):
                raise BadInput(f"{path}: its first entries lack {listed(late)}. Give all the same.")
            block = pd.DataFrame(list(rows), list(numbers), keys, dtype=object)
            yield parsable(block.infer_objects())

    return Table(path, keys, blocks)


def _lists_table(
    records: Iterable[Record],
    key: str,
    others: list[str],
    path: Path,
    label: str | None,
    purpose: Purpose,
) -> Table:
    place = match([purpose.like.label], others)[0] if purpose.like else None
    if label is not None:
        place = find("label", label, others, path)
    elif place is None:
        place = conventional_label(others, range(len(others)), path, purpose.label != "unused")
    label = None if place is None else others.pop(place)
    lists = Lists()
    beside: dict[str, list[str]] = {name: [] for name in (*others[:1], label) if name}
    for number, record in records:
        names = record.get(key)
        names = re.split(r"[\s,;]+", names) if isinstance(names, str) else names
        if not isinstance(names, list) or not all(isinstance(each, str) for each in names):
            raise BadInput(f"{path}, entry {number}: '{key}' must be a list of names. Mend it.")
        if isinstance(record.get(label or ""), list | dict):
            raise BadInput(f"{path}, entry {number}: '{label}' must be one class. Mend it.")
        lists.add(names)
        for name, cells in beside.items():
            cells.append("" if record.get(name) is None else as_text(record[name]))
    table = lists.table({label: beside.pop(label)} if label else {}, beside, path)
    if others[1:] and label and purpose.label != "unused":
        table.notes.append(f"The label is '{label}'. Left out: {listed(others[1:])}.")
    return table


def _records(lines: Iterator[str], path: Path) -> Iterator[Record]:
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    number, line = next(filled)
    try:
        first = _parsed(line, number, path)
    except BadInput:  # it is one document, on many lines
        parts, size = ["\n" * (number - 1), line], 0
        for line in lines:
            parts.append(line)
            require_within(size := size + len(line), MOST_LINE_BYTES, "bytes in one value", path)
        first = _parsed("".join(parts), 1, path)
    for at, value in chain([(number, first)], ((n, _parsed(text, n, path)) for n, text in filled)):
        if isinstance(value, dict) and len(value) == 1 and _are(dict | list, *value.values()):
            (value,) = value.values()  # such as {"entries": [...]}
        for place, each in enumerate(value, 1) if _are(dict | list, value) else [(at, value)]:
            if not isinstance(each, dict | list):
                raise BadInput(f"{path}, entry {place}: expected an object or a list of names.")
            yield place, each if isinstance(each, dict) else {"permissions": each}


def _parsed(text: str, line: int, path: Path) -> Any:
    try:
        value = json.loads(text)
        if "\\ud" in text.lower():
            json.dumps(value, ensure_ascii=False).encode()  # half a pair is not text
    except (ValueError, RecursionError) as error:
        line += text.rstrip().count("\n", 0, getattr(error, "pos", 0))
        cause = getattr(error, "msg", "its nesting, a number or a character is out of range")
        raise BadInput(
            f"{path}, line {line}: not valid JSON ({cause}). Is the file truncated?"
        ) from None
    return value


def _is_list(key: str, value: Any) -> bool:
    return isinstance(value, list | str) if key.casefold() == "permissions" else _are(str, value)


def _are(kind: Any, value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], kind)


def _flat(record: dict[str, Any], path: Path) -> dict[str, Any]:
    """With the features that an inner object names, or an inner list numbers, brought out."""
    inner, outer = list[tuple[str, Any]](), []
    for key, value in record.items():
        if isinstance(value, list) and not any(isinstance(each, str) for each in value):
            value = dict(zip(numbered(len(value)), value, strict=True))
        if isinstance(value, dict):
            inner += value.items()
        else:
            outer.append((key, value))
    flat = dict(inner + outer)
    is_deep = any(isinstance(value, dict) and _are(list, [*value.values()]) for _, value in inner)
    if is_deep or len(flat) < len(inner + outer):
        raise BadInput(f"{path} {_NOT_RECORDS}")
    return flat
