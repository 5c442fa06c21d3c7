"""Figure 13: training time under static and dynamic dispatch, by the number of stragglers."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import lines, origin, style
from eddl.figures.curves import final, select
from eddl.figures.drawing import SweepFigure

NEEDS = ("dispatch", "stragglers", "mbps", "train_seconds")


def draw(rows: pd.DataFrame) -> Figure:
    rows = final(rows)
    rates = origin.values(rows, "mbps")[::-1]
    figure, axes = style.panels(len(rates), share_y=True)
    for panel, mbps in zip(axes, rates, strict=True):
        for index, dispatch in enumerate(origin.values(rows, "dispatch")):
            part, label = select(rows, mbps=mbps, dispatch=dispatch), f"dispatch={dispatch}"
            lines.series(panel, part, "train_seconds", label, style.look(index), "stragglers")
    for panel in axes:
        lines.finish(panel, rows["stragglers"], "Stragglers", "Training time (s)")
    style.title(axes, [origin.link(mbps) for mbps in rates])
    style.legend(figure)
    return figure


def note(rows: pd.DataFrame) -> str:
    workers, slowdown = (
        ", ".join(f"{value:g}" for value in origin.values(rows, key))
        for key in ("workers", "slowdown")
    )
    return (
        f"{lines.note(rows)} {workers} workers, {rows['epochs'].max():g} epochs. "
        f"A straggler is assumed to be {slowdown} times slower."
    )


FIGURE = SweepFigure(draw, NEEDS, note)
