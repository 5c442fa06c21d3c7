"""Drawing a series: what was measured as markers, over what was simulated as a line."""

from collections.abc import Iterable

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from eddl.figures import origin
from eddl.figures.curves import curve
from eddl.figures.style import Look


def series(
    panel: Axes, rows: pd.DataFrame, y: str, label: str, look: Look, x: str = "workers"
) -> None:
    marked = False
    for part in origin.sources(rows).values():
        points = curve(part, y, x)
        if not points:
            continue
        simulated = origin.simulated(part)
        marked |= not simulated
        panel.errorbar(
            list(points),
            [point.mean for point in points.values()],
            [point.deviation or float("nan") for point in points.values()],
            color=look.colour,
            linestyle=look.line if simulated else "none",
            marker=("_" if len(points) == 1 else "none") if simulated else look.marker,
            markersize=4.5,
            markerfacecolor="none",
            markeredgewidth=0.8,
            elinewidth=0.6,
            capsize=1.5,
        )
    if rows[y].notna().any():
        marker = look.marker if marked else "none"
        panel.plot([], [], look.line, color=look.colour, marker=marker, mfc="none", label=label)


def finish(panel: Axes, xs: Iterable[float], x_label: str, y_label: str, zero: bool = True) -> None:
    panel.set_xticks(sorted(set(xs)))
    panel.xaxis.set_minor_locator(NullLocator())
    panel.set(xlabel=x_label, ylabel=y_label)
    if zero:
        panel.set_ylim(0, 1.1 * panel.dataLim.ymax if panel.dataLim.ymax > 0 else None)


def in_percent(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(accuracy=100 * rows["accuracy"])


def note(rows: pd.DataFrame) -> str:
    return origin.describe(rows, " (markers)", " (lines)")
