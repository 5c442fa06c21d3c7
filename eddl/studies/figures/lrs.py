"""Figure 12: a flat cluster against fixed splits of the leader's role, and against planned ones."""

from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import caption, lines, origin
from eddl.figures.curves import final, select
from eddl.figures.drawing import SweepFigure
from eddl.studies.figures.derived import with_layout

NEEDS = ("workers", "method", "topology", "final_topology", "accuracy", "train_seconds")
LAYOUTS = {"flat": "Without LRS", "fixed": "With LRS", "planned": "topology=auto"}


def draw(rows: pd.DataFrame) -> Figure:
    parts = {label: select(rows, layout=layout) for layout, label in LAYOUTS.items()}
    return lines.by_workers(parts, ("accuracy", "train_seconds"))


def note(rows: pd.DataFrame) -> str:
    text = (
        "The effect of leader role splitting (LRS) on the test accuracy and the training time of "
        f"{caption.of(rows, 'epochs')} epochs, at {origin.link(rows['mbps'].max())}."
    )
    rows = rows.sort_values("workers")
    if len(fixed := select(rows, layout="fixed")):
        text += f" The topologies with LRS are {caption.joined(fixed['topology'].unique())}."
    for source, part in origin.sources(select(rows, layout="planned")).items():
        chosen = caption.joined(part["final_topology"].unique())
        text += f" With topology=auto, the runs end as {chosen} ({source})."
    return f"{text} {caption.of_series(rows, 'train_seconds')}"


def every_layout(rows: pd.DataFrame) -> pd.DataFrame:
    return with_layout(final(rows))


def paper_layouts(rows: pd.DataFrame) -> pd.DataFrame:
    return every_layout(rows).query("layout != 'planned'")


FIGURE = SweepFigure(draw, NEEDS, note, select=every_layout)
FIGURES = {"figure12": replace(FIGURE, select=paper_layouts)}
