"""The plots of a comparison: each group's mean curve, in a band of one standard deviation."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from eddl.comparison.groups import Group, Target
from eddl.comparison.table import HEADINGS
from eddl.figures import style

LABEL_WIDTH = 48  # characters of a legend, at the width of a column
WIDE_RANGE = 12  # a ratio from which an axis is logarithmic


def curves(
    groups: Sequence[Group], score: str, costs: Sequence[str], target: Target | None
) -> Figure:
    """A panel for each cost."""
    width = style.COLUMN_INCHES * max(1, 0.55 * len(costs), min(2, len(costs)))
    figure = Figure(figsize=(width, 2.2), layout="constrained")
    axes = figure.subplots(1, len(costs), sharey=True, squeeze=False)[0]
    names = _names(groups, int(LABEL_WIDTH * width / style.COLUMN_INCHES))
    for panel, cost in zip(axes, costs, strict=True):
        _panel(panel, groups, names, score, cost)
        if target and target.score == score:
            level = target.value / HEADINGS[score][1]
            panel.axhline(level, color=style.GREY, lw=0.6, ls=":")
            place = panel.get_yaxis_transform()
            panel.text(0.01, level, "target", transform=place, va="bottom", color=style.GREY)
    axes[0].set_ylabel("Test accuracy (%)" if score == "accuracy" else HEADINGS[score][0])
    longest = max(len(line) for name in names for line in name.splitlines())
    style.legend(figure, max(1, int(width * 16 / (longest + 8))))
    return figure


def times(groups: Sequence[Group]) -> Figure:
    """For runs that were only timed."""
    figure = Figure(
        figsize=(2 * style.COLUMN_INCHES, 0.6 + 0.2 * len(groups)), layout="constrained"
    )
    seconds = [group.finals().seconds for group in groups]
    panel = figure.subplots()
    means, deviations = [each.mean() for each in seconds], [each.std() for each in seconds]
    panel.barh(range(len(groups)), means, xerr=deviations, color=style.look(0).colour)
    panel.set_yticks(range(len(groups)), _names(groups, LABEL_WIDTH))
    panel.set_xlabel(HEADINGS["seconds"][0])
    panel.invert_yaxis()
    panel.grid(False)
    return figure


def _names(groups: Sequence[Group], width: int) -> list[str]:
    is_mixed = len({group.is_simulated for group in groups}) > 1
    marks = (" (simulated)" if is_mixed and group.is_simulated else "" for group in groups)
    return [
        style.plain(textwrap.fill(group.label + mark, width, max_lines=3, placeholder=" …"))
        for group, mark in zip(groups, marks, strict=True)
    ]


def _panel(panel: Axes, groups: Sequence[Group], names: list[str], score: str, cost: str) -> None:
    (x_label, x_unit), y_unit = HEADINGS[cost], HEADINGS[score][1]
    ends, levels = [], []
    for index, (group, name) in enumerate(zip(groups, names, strict=True)):
        if (band := group.band(score, cost)).empty:
            continue
        look, x = style.look(index), band.index.to_numpy() / x_unit
        mean, sd = (band[part].to_numpy() / y_unit for part in ("mean", "sd"))
        (line,) = panel.plot(x, mean, look.line, color=look.colour, label=name)
        line.set(marker=look.marker, markevery=[-1], markersize=4)
        if len(x) > 1:
            panel.fill_between(x, mean - sd, mean + sd, color=look.colour, alpha=0.18, linewidth=0)
        else:
            panel.vlines(x, mean - sd, mean + sd, look.colour)
        ends.append(x[-1])
        levels += [mean.min(), mean.max()]
    panel.set_xlabel(x_label)
    if max(ends) > WIDE_RANGE * min(ends):
        panel.set_xscale("log", nonpositive="mask")
        _plain_numbers(panel.xaxis)
    else:
        panel.set_xlim(left=0)
    if score.endswith("loss") and max(levels) > WIDE_RANGE * min(levels) > 0:
        panel.set(yscale="log", ylim=(0.7 * min(levels), 1.4 * max(levels)))
        _plain_numbers(panel.yaxis)


def _plain_numbers(axis: Axis) -> None:
    low, high = np.log10(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high - low < 2.2 else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())
