"""What a cell's text means."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_MISSING = {"", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_TRUTH = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}
# Full-width characters, and the NULs that fixed-width exports pad with.
_PLAIN = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0: ord(" ")}
LARGEST = 1e30  # leaves room in float32 for the differences that scaling takes
_WORD_SAMPLE, _MOST_WORDS = 2000, 6

# For each decimal mark, a number with or without groups of thousands.
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}'’\s]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[+-]?\d+)?"
    )
    for mark, group in [(".", ","), (",", ".")]
}
_NOT_NEEDED = {mark: re.compile(rf"[^\de+\-{mark}]") for mark in _NUMBER}
_WITH_UNIT = re.compile(r"[-+<>~(']?[$€£¥]?\s?-?\d[\d,\s]*(\.[\d,]*)?\s?([%$€£¥)]|°?[a-z]{0,3})")


def tidy(cell: str) -> str:
    """One spelling for texts that look the same, whatever their spaces and Unicode form."""
    text = unicodedata.normalize("NFC", cell).translate(_PLAIN)  # NFKC would turn 2² into 22
    return " ".join(text.split())


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


@lru_cache(maxsize=4096)
def is_numeric(cell: str) -> bool:
    """Whether the cell is meant as a number, even one that cannot be read, such as `5 kg`."""
    text = cell.strip().lower()
    return bool(text in _TRUTH or _WITH_UNIT.fullmatch(text) or readings(text))


def readings(cell: str) -> dict[str, float]:
    """The value under each decimal mark that makes the cell a number."""
    text = tidy(cell).lower().replace("−", "-")
    return {
        mark: float(_NOT_NEEDED[mark].sub("", text).replace(mark, "."))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(text)
    }


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers. It matters only for cells such as 1,234 and 1.234."""

    decimal_marks: str  # those that are read as one in such a cell
    group_marks: str  # those that are read as a thousands separator

    @classmethod
    def of(cls, cells: Iterable[str], separator: str) -> "Notation":
        """Learn it from the cells that can be read in only one way."""
        marked = {cell for cell in cells if "," in cell or "." in cell}
        proven = {mark for values in map(readings, marked) if len(values) == 1 for mark in values}
        if proven == {"."}:
            return cls(".", ",")
        if proven == {","}:
            return cls(",", ".")
        # Spreadsheets write semicolons where the point may well separate thousands.
        return cls("" if separator == ";" else ".", "")

    def numbers(self, cells: list[str]) -> NDArray[np.floating]:
        """The cells' values, NaN where missing. Raises ValueError if one is bad."""
        # The three short cuts cover nearly all large tables, and are many times faster.
        if cells and len(cells[0]) == len(cells[-1]) == 1:
            text = "".join(cells)
            if len(text) == len(cells) and text.isascii() and all(cells):
                return self._characters(np.frombuffer(text.encode(), np.uint8))
        if (flags := self._flags(cells)) is not None:
            return flags
        text = "".join(cells)
        if "_" not in text and (self.decimal_marks == "." or "." not in text):
            try:
                values = np.fromiter(map(float, cells), np.float64, len(cells))
                if not (np.abs(values) > LARGEST).any():
                    return values
            except ValueError:
                pass
        known = {cell: self.number(cell) for cell in set(cells)}
        return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells))

    def _characters(self, codes: NDArray[np.uint8]) -> NDArray[np.floating]:
        values = codes.astype(np.float32) - ord("0")
        for code in np.unique(codes[(values < 0) | (values > 9)]):
            values[codes == code] = self.number(chr(code))
        return values

    def _flags(self, cells: list[str]) -> NDArray[np.floating] | None:
        """If all are a few words such as true and false, each is replaced by one character."""
        words = [word for word, _ in Counter(cells[:_WORD_SAMPLE]).most_common()]
        if len(words) > _MOST_WORDS:
            return None
        text = f"<{'><'.join(cells)}>"
        for code, word in enumerate(words):
            text = text.replace(f"<{word}>", chr(code))
        if len(text) != len(cells):
            return None
        return np.array([*map(self.number, words)])[np.frombuffer(text.encode(), np.uint8)]

    def number(self, cell: str) -> float:
        """One cell's value, NaN if it is missing. A ValueError says what is wrong with it."""
        text = cell.strip().lower()
        if text in _MISSING:
            return math.nan
        if text in _TRUTH:
            return _TRUTH[text]
        values = sorted(set(readings(text).values()), key=abs)
        if not values:
            raise ValueError("is not a finite number")
        if abs(values[0]) > LARGEST:
            raise ValueError("is too large")
        if len(values) == 1 or any(mark in text for mark in self.decimal_marks):
            return values[0]
        if any(mark in text for mark in self.group_marks):
            return values[1]
        raise ValueError(
            f"could be {values[0]:g} or {values[1]:g}, as no other cell shows the decimal mark "
            "(write it with four decimals or without the thousands separator)"
        )
