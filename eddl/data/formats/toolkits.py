"""Read the text formats of other toolkits: Weka's ARFF and libsvm's.

SciPy's reader of ARFF takes neither sparse rows nor strings. A line of libsvm is a label, then
`index:value` for each feature that is not 0.
"""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from eddl.data.source import MOST_COLUMNS, require_within
from eddl.data.table.blocks import BLOCK_CELLS, Table, sparse_table
from eddl.errors import BadInput, require

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_COMMENT = re.compile(rf"({_QUOTED})|(?<!\S)%.*")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_CELL = re.compile(rf"(?:^|,\t?|\t) *((?:\d+ +)?(?:{_QUOTED})|[^,\t]*)")
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+")
_LIBSVM = re.compile(r"([^\s:,;]+)?(\s+qid:\d+)?((^|\s+)\d+:[^\s:,;]*)*(\s+\d+)?")
_FLAGS = {"t": "1", "f": "0"}

Lines = Callable[[], Iterator[str]]


def is_arff(start: Iterable[str]) -> bool:
    return next(_meaningful(start), (0, ""))[1].lower().startswith(("@relation", "@attribute"))


def arff_table(lines: Lines, path: Path) -> Table:
    names, nominal, last = list[str](), {}, 0
    for last, line in _meaningful(lines()):
        if found := _ATTRIBUTE.fullmatch(line):
            name, kind = found.groups()
            require(
                not kind.lower().startswith("relational"),
                f"{path}: {name} is relational. Flatten it.",
            )
            if kind.startswith("{"):
                inside = kind[1:].rpartition("}")[0]
                nominal[len(names)] = _cells(_CELL if "," in inside else _WORD, inside)
            names.append(_unquoted(name))
        elif line.lower().startswith("@data"):
            break
        elif not line.lower().startswith("@relation"):
            raise BadInput(f"{path}, line {last}: expected @attribute or @data. Mend the line.")
    require(names, f"{path} has no @attribute. Check that it was copied whole.")
    omitted = [[*nominal.get(column, []), "0"][0] for column in range(len(names))]

    def blocks(spelled: Iterable[int]) -> Iterator[pd.DataFrame]:
        rows = ((n, _row(text, omitted, path, n)) for n, text in _meaningful(lines()) if n > last)
        flags = [c for c in nominal.keys() - {*spelled} if {*nominal[c]} <= _FLAGS.keys()]
        while some := dict(islice(rows, 1 + BLOCK_CELLS // len(names))):
            block = pd.DataFrame([*some.values()], [*some], dtype=object)
            for column in flags:
                block[column] = block[column].map(lambda cell: _FLAGS.get(cell, cell))
            yield block

    return Table(path, names, blocks, nominal=nominal)


def _meaningful(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    bare = (_COMMENT.sub(r"\1", line) if "%" in line else line for line in lines)
    return ((number, line) for number, line in enumerate(map(str.strip, bare), 1) if line)


def _row(line: str, omitted: list[str], path: Path, number: int) -> list[str]:
    where = f"{path}, row {number}"
    if line.endswith("}") and re.search(r",\s*\{[\d.]+\}$", line):
        raise BadInput(f"{where}: EDDL does not weight entries. Remove the weights.")
    if line.startswith("{"):
        cells, (inside, closed, _) = omitted.copy(), line[1:].rpartition("}")
        for pair in filter(None, _cells(_CELL, inside)) if closed else ["?"]:
            index, _, value = pair.partition(" ")
            if not (index.isdecimal() and len(index) < 10 and int(index) < len(cells) and value):
                raise BadInput(
                    f"{where}: expected {{index value, ...}}, with indexes below {len(cells)}."
                )
            cells[int(index)] = _unquoted(value.strip())
        return cells
    cells = _cells(_CELL, line) if re.search("['\"\t ]", line) else line.split(",")
    cells = cells if len(cells) >= len(omitted) else _cells(_WORD, line)
    if len(cells) < len(omitted) or any(cells[len(omitted) :]):
        raise BadInput(
            f"{where}: expected {len(omitted)} cells, found {len(cells)}. Is the file truncated?"
        )
    return cells[: len(omitted)]


def _cells(pattern: re.Pattern[str], text: str) -> list[str]:
    return [_unquoted(cell.strip()) for cell in pattern.findall(text)]


def _unquoted(cell: str) -> str:
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\""
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if is_quoted else cell


def is_libsvm(start: Iterable[str]) -> bool:
    bare = [line.partition("#")[0].strip() for line in start]
    return any(":" in line for line in bare) and all(map(_LIBSVM.fullmatch, bare))


def libsvm_table(lines: Lines, path: Path) -> Table:
    """A feature's name is its index, so a file that lacks the first or the last still agrees."""
    labels, values, columns, ends = [], array("d"), array("i"), array("i", [0])
    for number, line in enumerate(lines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        labels.append("" if ":" in words[0] else words.pop(0))
        pairs = [word.split(":") for word in words if not word.startswith("qid:")]
        try:
            row = {int(index): float(value) for index, value in pairs}
        except ValueError:
            row = {}
        if len(row) < len(pairs) or min(row, default=0) < 0 or "," in labels[-1]:
            raise BadInput(
                f"{path}, line {number}: expected a label, and index:value with each index once."
            )
        if (last := max(row, default=0)) > MOST_COLUMNS:
            require_within(last, MOST_COLUMNS, "columns", path)
        columns.extend(row)
        values.extend(row.values())
        ends.append(len(columns))
    require(columns, f"{path} has no features. Check how it was saved.")
    first = min(1, min(columns))
    names = [str(index) for index in range(first, max(columns) + 1)]
    csr = values, np.asarray(columns) - first, ends
    return sparse_table(names, csr, {"label": labels} if any(labels) else {}, path)
