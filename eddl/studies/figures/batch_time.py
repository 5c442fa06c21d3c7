"""Figure 6: a batch's time, and the share of it that exchanging parameters takes."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import lines, origin, style
from eddl.figures.curves import select
from eddl.figures.drawing import SweepFigure
from eddl.studies.figures.derived import with_batch_seconds

NEEDS = ("workers", "method", "mbps", "compute_seconds", "sync_seconds")


def draw(rows: pd.DataFrame) -> Figure:
    rows = with_batch_seconds(rows)
    rates = origin.values(rows, "mbps")
    figure, axes = style.panels(2 * len(rates), height=1.4)
    for mbps, times, shares in zip(rates, axes[::2], axes[1::2], strict=True):
        part = select(rows, mbps=mbps)
        for index, method in enumerate(style.methods(rows)):
            own, look = select(part, method=method), style.look(index)
            lines.series(times, own, "batch_seconds", f"Whole batch, {method}", look)
            lines.series(shares, own, "sync_share", f"Whole batch, {method}", look)
        lines.series(times, part, "compute_seconds", "Computing alone", style.look(6))
        lines.finish(times, rows["workers"], "Workers", "Seconds")
        lines.finish(shares, rows["workers"], "Workers", "Share")
        shares.set_ylim(0, 1)
    kinds = ("Batch time", "Sync time's share of it")
    style.title(axes, [f"{kind}, {origin.link(mbps)}" for mbps in rates for kind in kinds])
    style.legend(figure)
    return figure


FIGURE = SweepFigure(draw, NEEDS, lines.note)
