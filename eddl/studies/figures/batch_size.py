"""Figure 14: training time and accuracy by batch size and cluster size."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import caption, lines, origin
from eddl.figures.curves import final, select
from eddl.figures.drawing import SweepFigure

NEEDS = ("workers", "batch_size", "accuracy", "train_seconds")


def draw(rows: pd.DataFrame) -> Figure:
    sizes = origin.values(rows, "batch_size")
    parts = {f"Batch {size}": select(rows, batch_size=size) for size in sizes}
    return lines.by_workers(parts, ("train_seconds", "accuracy"))


def note(rows: pd.DataFrame) -> str:
    return (
        "The effect of the batch size on the training time and the test accuracy of "
        f"{caption.of(rows, 'epochs')} epochs of {caption.of(rows, 'method')}, at "
        f"{origin.link(rows['mbps'].max())}. {caption.of_series(rows, 'train_seconds')}"
    )


FIGURE = SweepFigure(draw, NEEDS, note, select=final)
FIGURES = {"figure14": FIGURE}
