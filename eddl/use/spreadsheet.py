"""Text for a CSV file that may be opened in a spreadsheet."""

import re

from eddl.errors import printable

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def as_cell(text: str) -> str:
    """A spreadsheet would run text that looks like a formula, even the part after a semicolon."""
    if _NUMBER.fullmatch(text):
        return text
    parts = printable(" ".join(text.split())).split(";")
    return ";".join(f"'{part}" if _FORMULA.match(part.lstrip('"')) else part for part in parts)
