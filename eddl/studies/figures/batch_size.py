"""Figure 14: training time and accuracy by batch size and cluster size."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import lines, origin, style
from eddl.figures.curves import final, select
from eddl.figures.drawing import SweepFigure

NEEDS = ("workers", "batch_size", "accuracy", "train_seconds")
MEASURES = {"train_seconds": "Training time (s)", "accuracy": "Test accuracy (%)"}


def draw(rows: pd.DataFrame) -> Figure:
    rows = lines.in_percent(final(rows))
    measures = [y for y in MEASURES if rows[y].notna().any()]
    figure, axes = style.panels(len(measures))
    for panel, y in zip(axes, measures, strict=True):
        for index, size in enumerate(origin.values(rows, "batch_size")):
            part = select(rows, batch_size=size)
            lines.series(panel, part, y, f"Batches of {size}", style.look(index))
        lines.finish(panel, rows["workers"], "Workers", MEASURES[y], zero=y != "accuracy")
    epochs = rows["epochs"].max()
    style.title(axes, [f"{MEASURES[y].partition(' (')[0]}, {epochs:g} epochs" for y in measures])
    style.legend(figure)
    return figure


FIGURE = SweepFigure(draw, NEEDS, lines.note)
