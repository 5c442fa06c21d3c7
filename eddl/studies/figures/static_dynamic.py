"""Figure 13: training time under static and dynamic dispatch, by the number of stragglers."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import caption, lines, origin, style
from eddl.figures.curves import final, select
from eddl.figures.drawing import SweepFigure

NEEDS = ("dispatch", "stragglers", "mbps", "train_seconds")
LABELS = {"dynamic": "Dynamic", "static": "Static"}


def draw(rows: pd.DataFrame) -> Figure:
    rates = origin.values(rows, "mbps")[::-1]
    figure, axes = style.panels(len(rates), height=1.75)
    for panel, mbps in zip(axes, rates, strict=True):
        for index, (dispatch, label) in enumerate(LABELS.items()):
            part = select(rows, mbps=mbps, dispatch=dispatch)
            lines.series(panel, part, "train_seconds", label, style.look(index), "stragglers")
        lines.key(panel, rows)
        lines.finish(panel, rows["stragglers"], "Stragglers", "Training time (s)")
    style.title(axes, [origin.link(mbps) for mbps in rates])
    style.legend(figure, 3)
    return figure


def note(rows: pd.DataFrame) -> str:
    return (
        f"The time that {caption.of(rows, 'workers')} workers take for "
        f"{caption.of(rows, 'epochs')} epochs, when the data is distributed dynamically and when "
        "it is partitioned statically. A straggler is assumed to be "
        f"{caption.of(rows, 'slowdown')} times slower. {caption.of_series(rows, 'train_seconds')}"
    )


FIGURE = SweepFigure(draw, NEEDS, note, select=final)
FIGURES = {"figure13": FIGURE}
