"""The learning curves behind two published tables of federated learning."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import caption, lines, style
from eddl.figures.drawing import SweepFigure

NEEDS = ("part", "case", "method", "lr", "partition", "fraction", "shows", "rounds", "accuracy")
PARTS = {"mcmahan": "McMahan et al.", "niid_bench": "NIID-Bench"}
BY_PART = ("data", "data.path", "model", "workers", "batch_size")


def draw(rows: pd.DataFrame) -> Figure:
    scores = rows[rows["shows"] == "score"]
    labels = scores["method"] + ", lr " + scores["lr"].map("{:g}".format)
    order, cells = sorted(set(labels)), scores.groupby(["part", "partition", "fraction"])
    figure, axes = style.wrapped(cells.ngroups, height=1.8)
    for panel, (_, cell) in zip(axes, cells, strict=True):
        for label, runs in cell.groupby(labels):
            means, look = runs.groupby("rounds")["accuracy"].mean(), style.look(order.index(label))
            lines.errors(panel, means.index.to_series(), means, str(label), look)
        panel.set(xlabel="Rounds", ylabel="Test error (%)")
        style.logarithmic(panel, "y")
        panel.legend(loc="upper right")
    titles = [f"{PARTS[str(part)]}, {split}, C = {share:g}" for (part, split, share), _ in cells]
    style.title(axes, titles)
    return figure


def note(rows: pd.DataFrame) -> str:
    setups = " ".join(
        caption.work(runs).replace("The model", f"Following {PARTS[str(part)]}, the model")
        for part, runs in rows.groupby("part")
    )
    return (
        "The test error against rounds, on a log scale, in the settings of two published tables. "
        f"C is the share of the nodes that train in a round. {setups} "
        f"{caption.conditions(rows.drop(columns=['data', 'synthetic']), error_bars=False)} "
        f"{caption.seeds(rows, error_bars=False)}"
    )


FIGURE = SweepFigure(draw, NEEDS, note, apart=BY_PART)
