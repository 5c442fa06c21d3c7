"""Moving the leader to a better device, against leaving it: the time, and the progress."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import bars, caption, style
from eddl.figures.curves import select
from eddl.figures.drawing import SweepFigure

NEEDS = ("case", "method", "leader")
APART = ("mbps",)  # the cases differ in it


def by_policy(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    moves = rows["leader"] == "auto"
    return {"Fixed leader": rows[~moves], "leader=auto": rows[moves]}


def times(rows: pd.DataFrame) -> Figure:
    methods, cases = style.methods(rows), list(rows["case"].unique())
    figure, axes = style.panels(len(methods), height=1.7)
    for panel, method in zip(axes, methods, strict=True):
        series = by_policy(select(rows, method=method))
        for drawn in bars.grouped(panel, series, "train_seconds", "case", cases):
            panel.bar_label(drawn, fmt="{:.0f}", padding=1, fontsize=style.NOTE_POINTS)
        panel.margins(y=0.15)
        panel.set_ylabel("Training time (s)")
    style.title(axes, methods)
    style.legend(figure)
    return figure


def timelines(rows: pd.DataFrame) -> Figure:
    cases = list(rows["case"].unique())
    figure, axes = style.wrapped(len(cases))
    for panel, case in zip(axes, cases, strict=True):
        for index, (label, run) in enumerate(by_policy(select(rows, case=case)).items()):
            rates, look = select(run, shows="throughput"), style.look(index)
            trained = (np.diff(rates["at"], prepend=0) * rates["samples_per_second"]).cumsum()
            panel.plot(rates["at"], trained / 1000, look.line, color=look.colour, label=label)
        for at in select(rows, case=case, shows="handover")["at"]:
            panel.axvline(at, color="black", linestyle=":", linewidth=0.8, label="Leader moves")
        panel.set(xlabel="Training time (s)", ylabel="Samples (thousands)", ylim=0)
    style.title(axes, [style.plain(case.capitalize()) for case in cases])
    style.legend(figure, 3 if len(cases) > 1 else 2)
    return figure


def first_timelines(rows: pd.DataFrame) -> pd.DataFrame:
    rows = select(rows, part="timeline")
    return select(rows, seed=rows["seed"].min())


def note(what: str, rows: pd.DataFrame) -> str:
    return (
        f"{what} {caption.of(rows, 'workers')} workers under {caption.of(rows, 'method')}, with a "
        "leader that stays on its device and with one that may move. A worker that becomes the "
        f"leader stops training. "
        f"{caption.conditions(rows)}"
    )


FIGURE = SweepFigure(
    times,
    (*NEEDS, "train_seconds"),
    partial(note, "The training time of"),
    APART,
    partial(select, part="time"),
)
FIGURES = {
    "timeline": SweepFigure(
        timelines,
        (*NEEDS, "shows", "at"),
        partial(note, "The progress over time of"),
        APART,
        first_timelines,
    )
}
