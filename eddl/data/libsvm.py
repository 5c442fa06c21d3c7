"""Read libsvm's text format: a label, then `index:value` for each feature that is not 0."""

import re
from array import array
from collections.abc import Iterable
from pathlib import Path

from eddl.data.frame import Frame, read_frame
from eddl.data.limits import MOST_COLUMNS, require_within
from eddl.data.purpose import Purpose
from eddl.data.settings import DataSettings
from eddl.data.source import Source
from eddl.data.sparse import csr
from eddl.errors import BadInput, require

_LINE = re.compile(
    r"([^\s:,;]+)?(\s+qid:\d+)?((^|\s+)\d+:[^\s:,;]*)*(\s+\d+)?"
)  # it may be cut short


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
