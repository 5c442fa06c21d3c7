"""Figures 7-10: accuracy and training time under sync and async, and the ratio of their times."""

from dataclasses import replace

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddl.figures import lines, origin, style
from eddl.figures.curves import curve, select
from eddl.figures.drawing import SweepFigure
from eddl.studies.figures.derived import inflection_size, matched_epochs, scored, time_ratios

NEEDS = ("workers", "method", "mbps", "epochs", "accuracy", "train_seconds")


def draw(rows: pd.DataFrame) -> Figure:
    rates = origin.values(rows, "mbps")[::-1]
    accuracies, ratios = lines.in_percent(scored(rows)), time_ratios(rows)
    figure, axes = style.panels(len(rates) + bool(len(accuracies)) + bool(len(ratios)))
    titles, unused = [], iter(axes)
    if len(accuracies):
        by_method_and_epochs(next(unused), rows, accuracies, "accuracy", "Test accuracy (%)")
        titles.append(f"Accuracy, {origin.link(accuracies['mbps'].iloc[0])}")
    for mbps in rates:
        part = select(rows, mbps=mbps)
        by_method_and_epochs(next(unused), rows, part, "train_seconds", "Training time (s)")
        titles.append(f"Training time, {origin.link(mbps)}")
    if len(ratios):
        ratio_panel(next(unused), ratios)
        titles.append("Async-{1}'s time over sync-{0}'s".format(*matched_epochs(rows) or ()))
    style.title(axes, titles)
    style.legend(figure, 3, panels=axes[: len(titles) - bool(len(ratios))])
    return figure


def by_method_and_epochs(
    panel: Axes, every: pd.DataFrame, rows: pd.DataFrame, y: str, label: str
) -> None:
    """The colour is the method's, and the line and marker are the epoch count's."""
    for colour, method in enumerate(style.methods(every)):
        for shape, epochs in enumerate(origin.values(every, "epochs")[::-1]):
            look = replace(style.look(shape), colour=style.look(colour).colour)
            part = select(rows, method=method, epochs=epochs)
            lines.series(panel, part, y, f"{method}-{epochs:g}", look)
    lines.finish(panel, rows["workers"], "Workers", label, zero=y != "accuracy")


def ratio_panel(panel: Axes, ratios: pd.DataFrame) -> None:
    for index, mbps in enumerate(origin.values(ratios, "mbps")):
        part = select(ratios, mbps=mbps)
        size = inflection_size(curve(origin.finest(part), "ratio"))
        turn = f"inflection at {size} workers" if size else "no inflection"
        lines.series(panel, part, "ratio", f"{origin.link(mbps)}: {turn}", style.look(index + 2))
    panel.axhline(1, color=style.GREY, linewidth=0.6)
    lines.finish(panel, ratios["workers"], "Workers", "Ratio")
    panel.legend(loc="lower left", labelspacing=0.2, borderaxespad=0.1)


FIGURE = SweepFigure(draw, NEEDS, lines.note)
