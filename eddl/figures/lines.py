"""Drawing a series: what was measured as markers, over what was simulated as a line."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from eddl.figures import origin, style
from eddl.figures.curves import curve
from eddl.figures.style import Look

SIMULATED, WHOLE, SHORT = "Simulated", "Whole run", "Short run"
MOST_TICKS = 16
MEASURES = {"train_seconds": ("Training time", "s"), "accuracy": ("Test accuracy", "%")}


def series(
    panel: Axes, rows: pd.DataFrame, y: str, label: str, look: Look, x: str = "workers"
) -> None:
    """A whole measured run is a solid marker, and one that was cut short a hollow one."""
    drawn = set()
    for kind, part in _kinds(rows.dropna(subset=y)):
        drawn.add(kind)
        points, is_line = curve(part, y, x), kind == SIMULATED
        panel.errorbar(
            list(points),
            [point.mean for point in points.values()],
            [point.deviation or float("nan") for point in points.values()],
            color=look.colour,
            linestyle=look.line if is_line else "none",
            linewidth=look.width,
            marker=("_" if len(points) == 1 else "none") if is_line else look.marker,
            markersize=5.5 if look.marker == "o" else 4.3,  # so that a circle shows behind another
            markerfacecolor=look.colour if kind == WHOLE else "none",
            markeredgecolor="black" if kind == WHOLE else look.colour,
            markeredgewidth=0.4 if kind == WHOLE else 0.8,
            elinewidth=0.6,
            capsize=1.5,
            zorder={SIMULATED: 2, SHORT: 3, WHOLE: 3.5}[kind],
        )
    if drawn:
        (entry,) = panel.plot([], [], color=look.colour, label=label, markersize=4, lw=look.width)
        entry.set(linestyle=look.line if SIMULATED in drawn else "none")
        entry.set_marker(look.marker if drawn - {SIMULATED} else "none")
        entry.set_markerfacecolor(look.colour if WHOLE in drawn else "none")


def key(panel: Axes, rows: pd.DataFrame) -> None:
    """Add to the legend what lines, solid markers and hollow markers stand for in these rows."""
    if origin.simulated(rows):  # alone, a line in the legend would pass for another series
        return
    for kind, _ in _kinds(rows):
        face = style.GREY if kind == WHOLE else "none"
        form = "-" if kind == SIMULATED else "o"
        panel.plot([], [], form, color=style.GREY, markerfacecolor=face, markersize=4, label=kind)


def _kinds(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    for part in reversed(origin.sources(rows).values()):
        if origin.simulated(part):
            yield SIMULATED, part
        else:
            for is_short, runs in part.groupby("extrapolated"):
                yield SHORT if is_short else WHOLE, runs


def finish(panel: Axes, xs: Iterable[float], x_label: str, y_label: str, zero: bool = True) -> None:
    """Label the axes, with a tick at each of `xs` that has room for one."""
    first, *rest = sorted(set(xs))
    if len(rest) > MOST_TICKS / 2:
        rest = [x for x in rest if x % 2 == 0] or rest
    ticks = [first]
    for x in rest:
        if x - ticks[-1] >= (rest[-1] - first) / MOST_TICKS:
            ticks.append(x)
    panel.set_xticks(ticks)
    panel.xaxis.set_minor_locator(NullLocator())
    panel.yaxis.set_major_locator(MaxNLocator(6, steps=(1, 2, 5, 10)))
    panel.set(xlabel=x_label, ylabel=y_label)
    if zero:
        panel.set_ylim(0, 1.1 * panel.dataLim.ymax if panel.dataLim.ymax > 0 else None)


def by_workers(parts: Mapping[str, pd.DataFrame], measures: Sequence[str]) -> Figure:
    """A series for each labelled part, in a panel for each of `MEASURES` that the rows have."""
    rows = pd.concat([part for part in parts.values() if len(part)])
    measures = [y for y in measures if rows[y].notna().any()]
    figure, axes = style.panels(len(measures), height=1.8)
    for panel, y in zip(axes, measures, strict=True):
        for index, (label, part) in enumerate(parts.items()):
            series(panel, in_percent(part), y, label, style.look(index))
        finish(panel, rows["workers"], "Workers", "{} ({})".format(*MEASURES[y]), y != "accuracy")
    key(axes[-1], rows)
    style.title(axes, [MEASURES[y][0] for y in measures])
    style.legend(figure, 3)
    return figure


def errors(
    panel: Axes, xs: "pd.Series[float]", accuracies: "pd.Series[float]", label: str, look: Look
) -> None:
    """A learning curve as the test error in percent, with a marker at its end."""
    (line,) = panel.plot(xs, 100 - 100 * accuracies, look.line, color=look.colour, label=label)
    line.set(marker=look.marker, markevery=[-1], markersize=4)


def in_percent(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(accuracy=100 * rows["accuracy"])
