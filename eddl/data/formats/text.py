"""Read the text formats of other toolkits: Weka's ARFF and libsvm's.

ARFF is dense or sparse, and SciPy's reader takes neither sparse rows nor strings. A line of libsvm
is a label, then `index:value` for each feature that is not 0.
"""

import re
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

from eddl.data.settings import DataSettings
from eddl.data.source import MOST_COLUMNS, Purpose, Source, require_within
from eddl.data.table.collector import Frame, collect, csr, read_frame
from eddl.data.table.columns import LABEL_NAMES
from eddl.data.table.header import Header, Row, sample_of, unique_names
from eddl.errors import BadInput, require

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_CELL = re.compile(rf"(?:^|[,\t]) *((?:\d+ +)?(?:{_QUOTED})|[^,\t]*)")
_WEIGHT = re.compile(r",\s*\{[\d.]+\}$")
_FLAGS = {"t": "1", "f": "0"}

Lines = Iterator[tuple[int, str]]

_LINE = re.compile(
    r"([^\s:,;]+)?(\s+qid:\d+)?((^|\s+)\d+:[^\s:,;]*)*(\s+\d+)?"
)  # it may be cut short


def is_arff(start: list[str]) -> bool:
    first = next(_meaningful(start), (0, ""))[1]
    return first.lower().startswith(("@relation", "@attribute"))


def read_arff(lines: Iterable[str], path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    remaining = _meaningful(lines)
    attributes = list(_attributes(remaining, path))
    require(attributes, f"{path} has no @attribute. Check that it was copied whole.")
    names, notes = unique_names([name for name, _ in attributes])
    named = [
        c
        for c, name in enumerate(names)
        if name.casefold() in {*LABEL_NAMES, (settings.label or "").casefold()}
    ]
    rows = _rows(remaining, [nominal for _, nominal in attributes], named or [len(names) - 1], path)
    return collect(Header(names, None, sample_of(rows), notes), rows, path, settings, purpose)


def _meaningful(lines: Iterable[str]) -> Lines:
    stripped = enumerate(map(str.strip, lines), 1)
    return ((number, line) for number, line in stripped if line and not line.startswith("%"))


def _attributes(lines: Lines, path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each one's name, and its values if it is nominal."""
    for count, (number, line) in enumerate(lines):
        if line.lower().startswith("@data"):
            return
        require_within(count, MOST_COLUMNS, "columns", path)
        if found := _ATTRIBUTE.fullmatch(line):
            name, kind = found.groups()
            require(
                not kind.lower().startswith("relational"),
                f"{path}, line {number}: {name} is relational. Make it one row an entry first.",
            )
            nominal = _cells(kind[1:].rpartition("}")[0]) if kind.startswith("{") else []
            yield _unquoted(name), [_unquoted(value) for value in nominal]
        elif not line.lower().startswith("@relation"):
            raise BadInput(f"{path}, line {number}: expected @attribute or @data. Mend the line.")


def _rows(lines: Lines, nominals: list[list[str]], labels: list[int], path: Path) -> Iterator[Row]:
    omitted = [values[0] if values else "0" for values in nominals]
    flags = [c for c, values in enumerate(nominals) if values and {*values} <= _FLAGS.keys()]
    flags = [column for column in flags if column not in labels]
    for number, line in lines:
        if line.endswith("}") and _WEIGHT.search(line):
            raise BadInput(
                f"{path}, line {number}: EDDL does not weight entries. Remove the weights."
            )
        if line.startswith("{"):
            cells = omitted.copy()
            inside, closed, _ = line[1:].rpartition("}")
            for pair in filter(None, _cells(inside)) if closed else ["?"]:
                index, _, value = pair.partition(" ")
                require(
                    index.isdecimal() and len(index) < 10 and int(index) < len(cells) and value,
                    f"{path}, line {number}: expected {{index value, ...}}, with indexes below "
                    f"{len(cells)}. Mend the line, or copy the file again if it is truncated.",
                )
                cells[int(index)] = _unquoted(value.strip())
        elif "'" in line or '"' in line or "\t" in line:
            cells = [_unquoted(cell) for cell in _cells(line)]
        else:
            cells = line.split(",")
        for column in flags if len(cells) == len(nominals) else ():
            cells[column] = _FLAGS.get(cells[column].strip(), cells[column])
        yield Row(number, cells)


def _cells(text: str) -> list[str]:
    return [cell.strip() for cell in _CELL.findall(text.replace(",\t", ","))]


def _unquoted(cell: str) -> str:
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\""
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if is_quoted else cell


def is_libsvm(start: list[str]) -> bool:
    bare = [line.partition("#")[0].strip() for line in start[:1000]]
    return any(":" in line for line in bare) and all(map(_LINE.fullmatch, bare))


def read_libsvm(
    lines: Iterable[str], path: Path, settings: DataSettings, purpose: Purpose
) -> Source:
    """A feature's name is its index, so a file that lacks the first or the last still agrees."""
    labels, values, columns, ends = [], array("d"), array("i"), array("i", [0])
    for number, line in enumerate(lines, 1):
        if not (words := line.partition("#")[0].split()):
            continue
        labels.append("" if ":" in words[0] else words.pop(0))
        try:
            pairs = [word.split(":") for word in words if not word.startswith("qid:")]
            row = {int(index): float(value) for index, value in pairs}
        except ValueError:
            row = {}
        if len(row) < len(pairs) or min(row, default=0) < 0 or "," in labels[-1]:
            raise BadInput(
                f"{path}, line {number}: expected one label, and index:value with each index once. "
                "Mend the line, or copy the file again if it is truncated."
            )
        if (last := max(row, default=0)) > MOST_COLUMNS:
            require_within(last, MOST_COLUMNS, "columns", path)
        columns.extend(row)
        values.extend(row.values())
        ends.append(len(columns))
    require(columns, f"{path} has no features. Check how it was saved.")
    first, width = min(1, min(columns)), max(columns) + 1
    frame = Frame(
        [str(index) for index in range(first, width)],
        csr(values, columns, ends, width)[:, first:],
        {"label": labels} if any(labels) else {},
        sparse=True,
    )
    return read_frame(frame, path, settings, purpose)
