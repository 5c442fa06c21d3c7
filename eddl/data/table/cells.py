"""What a cell's text means."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from math import inf, nan
from typing import NamedTuple

MISSING = dict.fromkeys(("", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"), nan)
_WORDS = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0} | MISSING
_WORDS |= {sign + word: inf for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")}
# Full-width characters, a BOM, and the NULs that fixed-width exports pad with.
_PLAIN = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | dict.fromkeys((0, 0xFEFF), ord(" "))
# For each decimal mark, a number with or without groups of thousands.
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}'’\s]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[+-]?\d+)?;?"
    )
    for mark, group in [(".", ","), (",", ".")]
}
_WITH_UNIT = re.compile(r"[-+<>~(']?[$€£¥]?\s?-?\d[\d,\s]*(\.[\d,]*)?\s?([-%$€£¥)]|°?[a-z]{0,3})")


def tidy(cell: str) -> str:
    """One spelling for texts that look the same, whatever their spaces and Unicode form."""
    text = unicodedata.normalize("NFC", cell).translate(_PLAIN)  # NFKC would turn 2² into 22
    return " ".join(text.split())


def as_text(value: object) -> str:
    """What a parser has made of a cell, as a file would have it."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text.removesuffix(".0") if isinstance(value, float) else text


@lru_cache(maxsize=4096)
def is_numeric(cell: str) -> bool:
    """Whether the cell is meant as a number, even one that cannot be read, such as `5 kg`."""
    text = cell.strip().lower()
    return bool(
        (text in _WORDS and text not in MISSING) or _WITH_UNIT.fullmatch(text) or readings(text)
    )


def readings(cell: str) -> dict[str, float]:
    """The value under each decimal mark that makes the cell a number."""
    text = tidy(cell).lower().replace("−", "-")
    marks = (mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text))
    return {mark: float(re.sub(rf"[^\de+\-{mark}]", "", text).replace(mark, ".")) for mark in marks}


class Notation(NamedTuple):
    """How a file writes numbers. It matters only for cells such as 1,234 and 1.234."""

    mark: str = "."  # the decimal one, or nothing if there is no telling
    is_proven: bool = False  # so the other mark separates thousands

    @classmethod
    def of(cls, cells: Iterable[str], separator: str) -> "Notation":
        """Learn it from the cells that can be read in only one way."""
        marked = {cell for cell in cells if "," in cell or "." in cell}
        proven = {mark for values in map(readings, marked) if len(values) == 1 for mark in values}
        # Spreadsheets write semicolons where the point may well separate thousands.
        return cls(proven.pop(), True) if len(proven) == 1 else cls("" if separator == ";" else ".")

    def number(self, cell: str) -> float | None:
        """NaN if the cell is missing, and None if it is text or could be two numbers."""
        if (word := cell.strip().lower()) in _WORDS:
            return _WORDS[word]
        values = readings(cell)
        if len({*values.values()}) == 1:
            return values.popitem()[1]
        return values.get(self.mark) if self.is_proven or self.mark in cell else None
