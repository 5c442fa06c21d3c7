"""A table in LaTeX. It needs no package, and any text stays text under any engine."""

import re
import string
import textwrap
import unicodedata

_SYMBOLS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", '"': r"\texttt{\char34}", "`": r"\`{}", "-": "{-}"},
    **{"[": "{[}", "*": "{*}"},  # which would belong to the \\ before them
    **{"±": r"$\pm$", "²": "$^2$", "†": r"$^\dagger$", "‡": r"$^\ddagger$", "…": r"\dots{}"},
    **{"–": "--", "ß": r"\ss{}", "ø": r"\o{}", "æ": r"\ae{}", "µ": r"$\mu$", "λ": r"$\lambda$"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
NOTE_WIDTH = 90


def tabular(cells: list[list[str]], note: str) -> str:
    """The first row has the headings, and the first column the labels."""
    heading, *body = (" & ".join(map(escaped, row)) + r" \\" for row in cells)
    count = len(cells[0])
    notes = [
        rf"\multicolumn{{{count}}}{{l}}{{{escaped(line)}}} \\"
        for line in textwrap.wrap(note, NOTE_WIDTH)
    ]
    size = r"{\footnotesize\setlength{\tabcolsep}{4pt}%"  # so that it fits across a page
    lines = [
        size,
        rf"\begin{{tabular}}{{l{'r' * (count - 1)}}}",
        r"\hline",
        heading,
        r"\hline",
        *body,
    ]
    return "\n".join([*lines, r"\hline", *notes, r"\end{tabular}}", ""])


def escaped(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def _character(character: str) -> str:
    if character in _SYMBOLS or " " <= character <= "~":
        return _SYMBOLS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0] in string.ascii_letters and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    name = unicodedata.name(character, "")
    if "α" <= character <= "ω" and re.fullmatch(r"GREEK SMALL LETTER (?!OMICRON)\w+", name):
        return f"$\\{name.split()[-1].lower()}$"
    # XeLaTeX and LuaLaTeX take any character, but pdfLaTeX would stop at it.
    shown = character if character.isprintable() else ""
    return rf"\ifdefined\Umathchar{{{shown}}}\else{{[U+{ord(character):04X}]}}\fi{{}}"
