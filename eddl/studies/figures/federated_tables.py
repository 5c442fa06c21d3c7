"""The learning curves behind two published tables of federated learning."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import style
from eddl.figures.drawing import SweepFigure

NEEDS = ("part", "case", "method", "lr", "partition", "fraction", "shows", "rounds", "accuracy")
PARTS = {"mcmahan": "McMahan et al.", "niid_bench": "NIID-Bench"}
BY_PART = ("data", "data.path", "model", "workers", "batch_size")


def draw(rows: pd.DataFrame) -> Figure:
    scores = rows[rows["shows"] == "score"]
    labels = scores["method"] + ", lr " + scores["lr"].map("{:g}".format)
    order, cells = sorted(set(labels)), scores.groupby(["part", "partition", "fraction"])
    figure, axes = style.panels(cells.ngroups, height=1.3)
    for panel, (_, cell) in zip(axes, cells, strict=True):
        for label, runs in cell.groupby(labels):
            means, look = runs.groupby("rounds")["accuracy"].mean(), style.look(order.index(label))
            panel.plot(means.index, 100 * means, look.line, color=look.colour, label=label)
        panel.set(xlabel="Rounds", ylabel="Test accuracy (%)")
    titles = [f"{PARTS[str(part)]}, {split}, C = {share:g}" for (part, split, share), _ in cells]
    style.title(axes, titles)
    style.legend(figure)
    return figure


FIGURE = SweepFigure(draw, NEEDS, apart=BY_PART)
