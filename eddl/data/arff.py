"""Read Weka's ARFF, dense or sparse. SciPy's reader takes neither sparse rows nor strings."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from eddl.data.limits import MOST_COLUMNS, require_within
from eddl.data.purpose import Purpose
from eddl.data.settings import DataSettings
from eddl.data.source import Source
from eddl.data.table.collector import collect
from eddl.data.table.header import Header, unique_names
from eddl.data.table.label_column import LABEL_NAMES
from eddl.data.table.rows import Row, sample_of
from eddl.errors import BadInput, require

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_CELL = re.compile(rf"(?:^|[,\t]) *((?:\d+ +)?(?:{_QUOTED})|[^,\t]*)")
_WEIGHT = re.compile(r",\s*\{[\d.]+\}$")
_FLAGS = {"t": "1", "f": "0"}

Lines = Iterator[tuple[int, str]]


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
