"""Every method's accuracy against time, on equal and on unequal devices."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from eddl.figures import origin, style
from eddl.figures.drawing import SweepFigure

NEEDS = ("method", "stragglers", "shows", "at", "accuracy")


def draw(rows: pd.DataFrame) -> Figure:
    scores = rows[(rows["shows"] == "score") & (rows["seed"] == rows["seed"].min())]
    counts, methods = origin.values(scores, "stragglers"), style.methods(scores)
    figure, axes = style.panels(len(counts), height=2.2, share_y=True)
    figure.set_figwidth(1.6 * style.COLUMN_INCHES)
    for panel, count in zip(axes, counts, strict=True):
        for index, method in enumerate(methods):
            run = scores[(scores["stragglers"] == count) & (scores["method"] == method)]
            look = style.look(index)
            (line,) = panel.plot(run["at"], 100 * run["accuracy"], look.line, color=look.colour)
            line.set(label=method, marker=look.marker, markevery=[-1], markersize=4)
        panel.set(xscale="log", xlabel="Training time (s)", ylabel="Test accuracy (%)")
        panel.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        panel.xaxis.set_major_formatter("{x:g}")
    style.title(axes, [f"{count} slow workers" if count else "Equal workers" for count in counts])
    style.legend(figure, columns=4)
    return figure


def note(rows: pd.DataFrame) -> str:
    first = rows[rows["seed"] == rows["seed"].min()]
    size = f"{rows['workers'].max()} workers, {origin.link(rows['mbps'].max())}"
    return f"{origin.describe(first)} {size}, one seed. Every method has its defaults."


FIGURE = SweepFigure(draw, NEEDS, note)
