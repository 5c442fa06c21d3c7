"""Respell a line's flags, such as true and false, as digits.

Python keeps every string of one character ready, so such a line splits several times faster.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from eddl.data.table.rows import Row

_DIGITS = str.maketrans("\r\n", "01")


@dataclass(frozen=True)
class Spelling:
    no: str
    yes: str
    separator: str
    before: int  # how many cells come before the flags
    flags: int
    after: int

    @classmethod
    def of(
        cls, sample: list[Row], features: list[int], separator: str, number: Callable[[str], float]
    ) -> "Spelling | None":
        """None unless the features stand together, and have one word for 0 and one for 1."""
        if not features or separator == " ":
            return None
        first, last = min(features), max(features)
        words = {cell for row in sample for cell in row.cells[first : last + 1]}
        if last - first + 1 != len(features) or len(words) != 2:
            return None
        if any(separator in word for word in words) or max(map(len, words)) == 1:
            return None
        with suppress(ValueError):
            no, yes = sorted(words, key=number)
            if (number(no), number(yes)) == (0, 1):
                after = len(sample[0].cells) - last - 1
                return cls(no, yes, separator, first, len(features), after)
        return None

    def shorten(self, line: str) -> str:
        """A line that means the same. One with anything unusual stays as it is."""
        separator = self.separator
        *before, rest = line.removesuffix("\n").split(separator, self.before)
        flags, *after = rest.rsplit(separator, self.after)
        # By way of characters that no line holds, or 1.0.0 would become 1.0 and then 1.
        flags = flags.replace(self.no, "\r").replace(self.yes, "\n").translate(_DIGITS)
        separators = separator * (self.flags - 1)
        is_plain = (
            len(flags) == 2 * self.flags - 1
            and flags[1::2] == separators
            and separator not in flags[::2]
            and '"' not in flags
            and not any(cell.count('"') % 2 for cell in before + after)
        )
        return separator.join([*before, flags, *after]) + "\n" if is_plain else line
