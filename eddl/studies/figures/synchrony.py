"""The time to a target accuracy when sync or async is chosen during the run, and under each."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import bars, caption, origin, style
from eddl.figures.curves import select
from eddl.figures.drawing import SweepFigure

NEEDS = ("case", "mbps", "stragglers", "train_seconds", "reached")
CASES = {"sync": "sync", "async": "async", "auto": "aggregation=auto"}


def draw(rows: pd.DataFrame) -> Figure:
    rates, counts = origin.values(rows, "mbps")[::-1], origin.values(rows, "stragglers")
    figure, axes = style.panels(len(rates), height=1.7)
    for panel, mbps in zip(axes, rates, strict=True):
        series = {label: select(rows, mbps=mbps, case=case) for case, label in CASES.items()}
        bars.to_target(panel, series, "stragglers", counts)
        panel.set_xlabel("Stragglers")
    style.title(axes, [origin.link(mbps) for mbps in rates])
    style.legend(figure, 3)
    return figure


def note(rows: pd.DataFrame) -> str:
    return (
        f"The time that {caption.of(rows, 'workers')} workers take to reach {caption.target(rows)} "
        f"under sync, under async, and when the leader chooses between them. A straggler "
        f"is {caption.of(rows, 'slowdown')} times slower. {bars.about_misses(rows)} "
        f"{caption.conditions(rows)}"
    )


FIGURE = SweepFigure(draw, NEEDS, note, apart=("method",))
