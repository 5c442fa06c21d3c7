"""The time to the target accuracy under method=auto, and without each of its parts."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import bars, caption, style
from eddl.figures.curves import select
from eddl.figures.drawing import SweepFigure

NEEDS = ("case", "train_seconds", "reached", "leader_bytes")
MEASURES = {"train_seconds": "Time (s)", "megabytes": "Leader's traffic (MB)"}


def draw(rows: pd.DataFrame) -> Figure:
    rows = rows.assign(megabytes=rows["leader_bytes"] / 1e6)
    cases = rows.groupby("case")
    order = cases["train_seconds"].mean().sort_values(ascending=False).index
    figure, axes = style.panels(2, height=0.6 + 0.15 * len(order))
    colours = [style.look(0).colour if case == "auto" else style.PALE for case in order]
    for panel, (y, label) in zip(axes, MEASURES.items(), strict=True):
        means, deviations = (cases[y].agg(how)[order] for how in ("mean", "std"))
        drawn = panel.barh(order, means, xerr=deviations, color=colours, error_kw={"lw": 0.7})
        texts = [bars.mean_label(select(rows, case=case), y) for case in order]
        panel.bar_label(drawn, texts, padding=2, fontsize=style.NOTE_POINTS)
        panel.set(xlabel=label, xlim=(0, 1.22 * (means + deviations.fillna(0)).max()))
        panel.margins(y=0.02)
        panel.grid(False)
    style.title(axes, ["Time to the target", "Bytes to the target"])
    return figure


def note(rows: pd.DataFrame) -> str:
    return (
        f"The time and the leader's traffic that method=auto needs to reach {caption.target(rows)}"
        f", whole and with one part left out or replaced. {bars.about_misses(rows)} "
        f"{caption.cluster(rows)} {caption.conditions(rows)}"
    )


FIGURE = SweepFigure(draw, NEEDS, note)
