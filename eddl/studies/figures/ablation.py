"""The time to the target accuracy under method=auto, and without each of its parts."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import origin, style
from eddl.figures.drawing import SweepFigure

NEEDS = ("case", "train_seconds", "reached", "leader_bytes")


def draw(rows: pd.DataFrame) -> Figure:
    cases = rows.groupby("case")
    order = cases["train_seconds"].mean().sort_values(ascending=False).index
    figure, axes = style.panels(2, height=0.5 + 0.15 * len(order))
    measures = {"train_seconds": ("Time (s)", 1.0), "leader_bytes": ("Leader's traffic (MB)", 1e-6)}
    for panel, (y, (label, unit)) in zip(axes, measures.items(), strict=True):
        means, deviations = (unit * cases[y].agg(how)[order] for how in ("mean", "std"))
        looks = [style.look(int(case == "auto")) for case in order]
        bars = panel.barh(order, means, xerr=deviations, color=[look.colour for look in looks])
        marks = cases["reached"].all()[order].map({True: "", False: ">"})
        texts = [f"{mark}{mean:,.1f}" for mark, mean in zip(marks, means, strict=True)]
        panel.bar_label(bars, texts, padding=2)
        panel.set(xlabel=label, xlim=(0, 1.5 * means.max()))
        panel.grid(False)
    style.title(axes, ["Time to the target", "Bytes to the target"])
    return figure


def note(rows: pd.DataFrame) -> str:
    workers, mbps = rows["workers"].max(), rows["mbps"].max()
    missed = "" if rows["reached"].all() else " > marks a run that ended short of the target."
    return f"{origin.describe(rows)} {workers} workers, {origin.link(mbps)}.{missed}"


FIGURE = SweepFigure(draw, NEEDS, note)
