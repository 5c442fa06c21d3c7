"""Figure 12: a flat cluster against fixed splits of the leader's role, and against planned ones."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import lines, origin, style
from eddl.figures.curves import final, select
from eddl.figures.drawing import SweepFigure
from eddl.studies.figures.derived import with_layout

NEEDS = ("workers", "method", "topology", "final_topology", "accuracy", "train_seconds")
LAYOUTS = {"flat": "Flat", "fixed": "Split as in the paper", "planned": "topology=auto"}
MEASURES = {"accuracy": "Test accuracy (%)", "train_seconds": "Training time (s)"}


def draw(rows: pd.DataFrame) -> Figure:
    rows = with_layout(lines.in_percent(final(rows)))
    measures = [y for y in MEASURES if rows[y].notna().any()]
    figure, axes = style.panels(len(measures))
    for panel, y in zip(axes, measures, strict=True):
        for index, (layout, label) in enumerate(LAYOUTS.items()):
            lines.series(panel, select(rows, layout=layout), y, label, style.look(index))
        lines.finish(panel, rows["workers"], "Workers", MEASURES[y], zero=y != "accuracy")
    style.title(axes, [MEASURES[y].partition(" (")[0] for y in measures])
    style.legend(figure)
    return figure


def note(rows: pd.DataFrame) -> str:
    text, rows = lines.note(rows), with_layout(rows).sort_values("workers")
    text += f" {rows['epochs'].max():g} epochs."
    for layout, words in (("fixed", "The paper's splits"), ("planned", "Planned")):
        for source, part in origin.sources(select(rows, layout=layout)).items():
            where = f" ({source})" if layout == "planned" else ""
            sentence = f" {words}{where}: {', '.join(part['final_topology'].unique())}."
            text += sentence * (sentence not in text)
    return text


FIGURE = SweepFigure(draw, NEEDS, note)
