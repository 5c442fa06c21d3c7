"""A plan's time and energy against the number of boards."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from eddl.figures.style import plain
from eddl.planning.options import Option

STYLES = ("o-", "s--", "^-.", "d:")  # by link, while the colour is the board's
LABELS = {"seconds": "Seconds to the target", "joules": "Joules to the target"}


def draw(options: list[Option], title: str, path: Path) -> None:
    timed = [each for each in options if each.seconds]
    figures = [name for name in LABELS if any(getattr(each, name) for each in timed)]
    figure = Figure((2 + 4.2 * len(figures), 4), layout="constrained")
    panels = figure.subplots(1, len(figures), squeeze=False)[0]
    for axes, name in zip(panels, figures, strict=True):
        _panel(axes, [each for each in timed if getattr(each, name)], timed, name)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(plain(title), fontsize="medium")
    figure.savefig(path, dpi=150)


def _panel(axes: Axes, options: list[Option], every: list[Option], name: str) -> None:
    """One board alone is a level line, and each other option has a bar for its range."""
    devices = list(dict.fromkeys(each.device for each in every))
    nets = list(dict.fromkeys(each.net for each in every if each.boards > 1))
    lines: dict[tuple[str, str], list[Option]] = {}
    for each in options:
        lines.setdefault((each.device, each.net if each.boards > 1 else ""), []).append(each)
    for place, ((device, net), line) in enumerate(lines.items()):
        colour, values = f"C{devices.index(device)}", [getattr(each, name) for each in line]
        least, most = zip(*(getattr(each, f"{name}_range") for each in line), strict=True)
        # Side by side, or the bars would hide each other.
        boards = [each.boards * 1.025 ** (place - len(lines) / 2) for each in line]
        style = STYLES[nets.index(net) % len(STYLES)] if net else "*"
        axes.plot(boards, values, style, color=colour, label=plain(f"{device}, {net or 'alone'}"))
        axes.vlines(boards, least, most, colour, alpha=0.4)
        if not net:
            axes.axhline(values[0], color=colour, linewidth=0.6)
    axes.set(xscale="log", yscale="log", xlabel="Boards, with the leader", ylabel=LABELS[name])
    axes.set_xticks(sorted({each.boards for each in every}))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axis.set_minor_formatter(NullFormatter())
