"""Read JSON and JSON lines: each app's list of permissions, or a table's rows as objects."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from eddl.data.formats.permissions import Lists
from eddl.data.settings import DataSettings
from eddl.data.source import MOST_COLUMNS, MOST_LINE_BYTES, Purpose, Source, require_within
from eddl.data.table.collector import collect, read_frame
from eddl.data.table.columns import conventional_label, find
from eddl.data.table.header import Header, Row, unique_names
from eddl.data.table.names import match, numbered
from eddl.errors import BadInput, listed, require

_SAMPLE_RECORDS = 1000
_START = re.compile(r'\s*(\[\s*([\[{\]]|"[^"]*"(\s*,\s*"[^"]*")*\s*\])|\{\s*["}])')
_SURROGATE = re.compile(r"\\ud[89a-f]", re.IGNORECASE)
_NOT_RECORDS = 'is not one object an entry. In pandas, save it with orient="records".'

Record = tuple[int, dict[str, Any]]  # with its line, or its place in an array


def is_json(start: list[str]) -> bool:
    return _START.match("".join(start)) is not None


def read_json(lines: Iterable[str], path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    records = _records(iter(lines), path)
    sample = list(islice(records, _SAMPLE_RECORDS))
    require(sample, f"{path} has no entries. Check how it was saved.")
    keys = list(dict.fromkeys(key for _, record in sample for key in record))
    lists = [key for key in keys if any(_is_list(key, record.get(key)) for _, record in sample)]
    first = sample[0][1]
    require(not {"columns", "data"} <= first.keys(), f"{path} {_NOT_RECORDS}")
    is_table = sum(isinstance(value, int | float) for value in first.values()) > 2  # id and label
    lists = [key for key in lists if key.casefold() == "permissions"] or lists * (not is_table)
    require(len(lists) < 2, f"{path} has several lists an entry. Call one of them 'permissions'.")
    if lists:
        others = [key for key in keys if key != lists[0]]
        return _read_lists(chain(sample, records), lists[0], others, path, settings, purpose)
    keys = list(dict.fromkeys(key for _, record in sample for key in _flat(record, path)))
    require_within(len(keys), MOST_COLUMNS, "columns", path)
    require_within(len(keys) * len(sample), purpose.most_cells, "cells", path)
    names, notes = unique_names(keys)
    body, rest = (_rows(each, keys, path) for each in (sample, records))
    return collect(Header(names, None, list(body), notes), rest, path, settings, purpose)


def _read_lists(
    records: Iterable[Record],
    key: str,
    others: list[str],
    path: Path,
    settings: DataSettings,
    purpose: Purpose,
) -> Source:
    label = _label_key(others, path, settings, purpose)
    name = next((other for other in others if other != label), None)
    lists, labels, ids = Lists(), [], []
    for number, record in records:
        names = record.get(key)
        names = re.split(r"[\s,;]+", names) if isinstance(names, str) else names
        if not isinstance(names, list) or not all(isinstance(each, str) for each in names):
            raise BadInput(f"{path}, entry {number}: '{key}' must be a list of names. Mend it.")
        lists.add(names)
        if isinstance(cell := record.get(label or ""), list | dict):
            raise BadInput(f"{path}, entry {number}: '{label}' must be one class. Mend it.")
        labels.append(_cell(cell))
        ids.append(_cell(record.get(name or "")))
    frame = lists.frame({label: labels} if label else {}, {name: ids} if name else {})
    source = read_frame(frame, path, replace(settings, label=None), purpose)
    unused = [other for other in others if other not in (label, name)]
    notes = [f"The label is '{label}'. Left out: {listed(unused)}."] * bool(
        unused and source.schema.label
    )
    return replace(source, notes=(*notes, *source.notes))


def _label_key(keys: list[str], path: Path, settings: DataSettings, purpose: Purpose) -> str | None:
    if settings.label is not None:
        return keys[find("label", settings.label, keys, path)]
    place = match([purpose.like.label], keys)[0] if purpose.like else None
    if place is None:
        place = conventional_label(keys, range(len(keys)), path, purpose.label != "unused")
    return None if place is None else keys[place]


def _records(lines: Iterator[str], path: Path) -> Iterator[Record]:
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    number, line = next(filled)
    values: Iterable[tuple[int, Any]]
    try:
        first = _parsed(line, number, path)
    except BadInput:  # it is one document, on many lines
        parts, size = ["\n" * (number - 1), line], len(line)
        for line in lines:
            parts.append(line)
            require_within(size := size + len(line), MOST_LINE_BYTES, "bytes in one value", path)
        first = _parsed("".join(parts), 1, path)
    values = chain([(number, first)], ((n, _parsed(line, n, path)) for n, line in filled))
    for number, value in values:
        if isinstance(value, dict) and len(value) == 1 and _are_objects(*value.values()):
            (value,) = value.values()  # such as {"entries": [...]}
        for place, each in enumerate(value, 1) if _are_objects(value) else [(number, value)]:
            require(
                isinstance(each, dict | list),
                f"{path}, entry {place}: expected an object or a list of names. Mend it.",
            )
            yield place, each if isinstance(each, dict) else {"permissions": each}


def _parsed(text: str, line: int, path: Path) -> Any:
    try:
        value = json.loads(text)
        if _SURROGATE.search(text):
            json.dumps(value, ensure_ascii=False).encode()  # half a pair is not text
    except (ValueError, RecursionError) as error:
        cause = "its nesting, a number or a character is out of range"
        if isinstance(error, json.JSONDecodeError):
            line, cause = line + text.rstrip().count("\n", 0, error.pos), error.msg
        raise BadInput(
            f"{path}, line {line}: not valid JSON ({cause}). Mend the line, or copy the file "
            "again if it is truncated."
        ) from None
    return value


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict | list)


def _is_list(key: str, value: Any) -> bool:
    if key.casefold() == "permissions":
        return isinstance(value, list | str)
    return isinstance(value, list) and bool(value) and isinstance(value[0], str)


def _flat(record: dict[str, Any], path: Path) -> dict[str, Any]:
    """With the features that an inner object names, or an inner list numbers, brought out."""
    inner: list[tuple[str, Any]] = []
    outer = []
    for key, value in record.items():
        if isinstance(value, dict):
            inner += value.items()
        elif isinstance(value, list) and not any(isinstance(each, str) for each in value):
            inner += zip(numbered(len(value)), value, strict=True)
        else:
            outer.append((key, value))
    if len(flat := dict(inner + outer)) < len(inner) + len(outer):
        raise BadInput(f"{path} {_NOT_RECORDS}")
    return flat


def _rows(records: Iterable[Record], keys: list[str], path: Path) -> Iterator[Row]:
    known = set(keys)
    for number, record in records:
        flat = _flat(record, path)
        if not known.issuperset(flat):
            raise BadInput(
                f"{path}, entry {number}: '{min(flat.keys() - known)}' is in none of the first "
                f"{_SAMPLE_RECORDS:,} entries. Give all entries the same keys."
            )
        yield Row(number, [_cell(flat.get(key)) for key in keys])


def _cell(value: Any) -> str:
    return "" if value is None else str(value)
