"""One look for every figure: print sizes, and series that differ in more than colour."""

import textwrap
from dataclasses import dataclass

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLUMN_INCHES = 3.4
PAGE_INCHES = 7.0
NOTE_POINTS = 6.5
GREY = "#555555"

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
LINES = ("-", "--", ":", "-.")
HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "++", "oo")

matplotlib.rcParams.update(
    {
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
        "legend.handlelength": 2.6,
        "lines.linewidth": 1.1,
        "lines.markersize": 3,
        "pdf.fonttype": 42,  # TrueType: publishers reject Type 3
        "savefig.dpi": 200,
    }
)


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str
    line: str
    hatch: str


def look(index: int) -> Look:
    """The appearance of a figure's `index`-th series."""
    at = index % len(COLOURS)
    return Look(COLOURS[at], MARKERS[at], LINES[index % len(LINES)], HATCHES[at])


def panels(
    count: int = 1, columns: int = 2, height: float = 2.1, share_y: bool = False
) -> tuple[Figure, list[Axes]]:
    """One panel takes a column's width and several take the page's. `height` is of each row."""
    columns = min(count, columns)
    lines = -(-count // columns)
    width = COLUMN_INCHES if columns == 1 else PAGE_INCHES
    figure = Figure(figsize=(width, lines * height), layout="constrained")
    axes: list[Axes] = []
    for index in range(count):
        shared = axes[0] if share_y and axes else None
        axes.append(figure.add_subplot(lines, columns, index + 1, sharey=shared))
    return figure, axes


def title(axes: list[Axes], titles: list[str]) -> None:
    for index, (panel, text) in enumerate(zip(axes, titles, strict=True)):
        panel.set_title(f"({chr(ord('a') + index)}) {text}" if len(axes) > 1 else text)


def legend(figure: Figure, columns: int = 6) -> None:
    """One legend above all panels, where it covers no data. Each label appears once."""
    entries = {
        label: handle
        for panel in figure.axes
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    if not entries:
        return
    if figure.get_figwidth() <= COLUMN_INCHES:
        columns = min(columns, 2)
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=columns)
    _grow(figure, 0.16 * -(-len(entries) // columns))


def footnote(figure: Figure, text: str) -> None:
    lines = textwrap.wrap(text, int(figure.get_figwidth() * 122 / NOTE_POINTS))
    figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=NOTE_POINTS, color=GREY)
    _grow(figure, 0.11 * len(lines))


def _grow(figure: Figure, inches: float) -> None:
    figure.set_figheight(figure.get_figheight() + inches)
