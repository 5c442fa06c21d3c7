"""One look for every figure: print sizes, and series that differ in more than colour."""

import re
import textwrap
from contextlib import AbstractContextManager
from dataclasses import dataclass
from math import log10
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

COLUMN_INCHES = 3.3
PAGE_INCHES = 7.0
NOTE_POINTS = 7.0
GREY, PALE = "#555555", "#BBBBBB"

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
# The first two are one dark and one light, so that they differ in greyscale too.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#888888")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<")
LINES = ("-", "--", ":", "-.")
HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "++", "oo", "--")

_PARAMETERS: Any = {
    "font.family": "DejaVu Sans",  # ships with Matplotlib, so every machine draws the same
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#E4E4E4",
    "grid.linewidth": 0.5,
    "hatch.linewidth": 0.5,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "legend.handlelength": 2.4,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.35,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "pdf.fonttype": 42,  # TrueType: publishers reject Type 3
    "savefig.dpi": 200,
}


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str
    line: str
    hatch: str
    width: float = 1.1  # of its line, in points


def applied() -> AbstractContextManager[None]:
    """Draw and save within this, which leaves a caller's own Matplotlib settings alone."""
    return matplotlib.rc_context(_PARAMETERS)


def plain(text: str) -> str:
    """Matplotlib takes $ for mathematics, and leaves a label out of a legend if _ begins it."""
    return re.sub("^_", "\N{ZERO WIDTH SPACE}_", text.replace("$", r"\$"))


def look(index: int) -> Look:
    """The appearance of a figure's `index`-th series."""
    turn, at = divmod(index, len(COLOURS))
    marker, line = MARKERS[(at + 3 * turn) % len(MARKERS)], LINES[(at + turn) % len(LINES)]
    return Look(COLOURS[at], marker, line, HATCHES[at])


def methods(rows: pd.DataFrame) -> list[str]:
    """In one order, so that sync and async look the same in every figure."""
    return sorted(set(rows["method"]), key=lambda name: (name != "sync", name != "async", name))


def panels(count: int = 1, height: float = 1.6, share_y: bool = False) -> tuple[Figure, list[Axes]]:
    """One above the other, at the width of a paper's column, so that nothing needs shrinking."""
    return grid(count, 1, height, sharey=share_y)


def grid(rows: int, columns: int, height: float = 1.9, **options: Any) -> tuple[Figure, list[Axes]]:
    """Panels in reading order. More than one column takes the width of a page."""
    width = PAGE_INCHES if columns > 1 else COLUMN_INCHES
    figure = Figure(figsize=(width, rows * height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    figure.align_ylabels()
    return figure, axes


def wrapped(count: int, height: float = 1.9, **options: Any) -> tuple[Figure, list[Axes]]:
    """`count` panels, two to a row."""
    figure, axes = grid(-(-count // 2), min(2, count), height, **options)
    for panel in axes[count:]:
        panel.set_visible(False)
    return figure, axes[:count]


def logarithmic(panel: Axes, which: str) -> None:
    """Give the axes in `which`, "x", "y" or "xy", log scales with plain numbers. Call it last."""
    for name in which:
        panel.set(**{f"{name}scale": "log"})
        axis = panel.xaxis if name == "x" else panel.yaxis
        low, high = axis.get_view_interval()
        decades = log10(high / low)
        steps = (1,) if decades > 2.6 else (1, 2, 5) if decades > 1.35 else (1, 1.5, 2, 3, 5, 7)
        axis.set_major_locator(LogLocator(subs=steps))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(NullLocator())


def remark(panel: Axes, text: str, at: tuple[float, float], points: tuple[float, float]) -> None:
    """Small text to the right of a place in the data, at an offset in points."""
    panel.annotate(text, at, points, textcoords="offset points", va="center", size=NOTE_POINTS)


def title(axes: list[Axes], titles: list[str]) -> None:
    for index, (panel, text) in enumerate(zip(axes, titles, strict=True)):
        panel.set_title(f"({chr(ord('a') + index)}) {text}" if len(axes) > 1 else text)


def legend(figure: Figure, columns: int = 2, panels: list[Axes] | None = None) -> None:
    """One legend above all panels, where it covers no data. The first of a label wins."""
    entries: dict[str, Any] = {}
    for panel in panels or figure.axes:
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    if not entries:
        return
    labels = list(entries)
    by_column = [label for column in range(columns) for label in labels[column::columns]]
    handles = [entries[label] for label in by_column]  # so that it reads row by row
    figure.legend(handles, by_column, loc="outside upper center", ncols=columns)
    _grow(figure, 0.16 * -(-len(entries) // columns))


def footnote(figure: Figure, text: str) -> None:
    lines = textwrap.wrap(text, int(figure.get_figwidth() * 122 / NOTE_POINTS))
    figure.supxlabel(plain("\n".join(lines)), x=0.01, ha="left", fontsize=NOTE_POINTS, color=GREY)
    _grow(figure, 0.11 * len(lines))


def _grow(figure: Figure, inches: float) -> None:
    figure.set_figheight(figure.get_figheight() + inches)
