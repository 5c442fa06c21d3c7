"""Each method's test error against time and against bytes, at the best settings that were tried."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.errors import require
from eddl.figures import caption, lines, style
from eddl.figures.drawing import SweepFigure

NEEDS = ("method", "partition", "run", "shows", "at", "accuracy", "bytes_up", "bytes_down")
TUNED = (
    *("lr", "batch_size", "optimizer.momentum", "method.local_rule_options.mu"),
    *("method.outer_options.lr", "method.outer_momentum", "method.averaging"),
)
PARTITIONS = {"uniform": "IID", "dirichlet": "Dirichlet", "shards": "shards"}
X_LABELS = {"at": "Training time (s)", "megabytes": "Traffic, both ways (MB)"}


def best_curves(rows: pd.DataFrame) -> pd.DataFrame:
    """The scores of each method's run that ends highest, at the first seed."""
    private = rows[rows["partition"].notna() & (rows["seed"] == rows["seed"].min())]
    results = private[private["shows"] == "result"].sort_values("accuracy")
    best = results.groupby(["data", "partition", "method"])["run"].last()
    scores: pd.DataFrame = private[private["run"].isin(best) & (private["shows"] == "score")]
    require(len(scores), "The table has no curve of a run with a data.partition.")
    return scores.assign(megabytes=(scores["bytes_up"] + scores["bytes_down"]) / 1e6)


def draw(rows: pd.DataFrame) -> Figure:
    scores = best_curves(rows)
    cells, methods = scores.groupby(["data", "partition"]), style.methods(scores)
    figure, flat = style.grid(cells.ngroups, 2, height=1.55, sharex="col", sharey="row")
    axes = list(zip(flat[::2], flat[1::2], strict=True))
    for panels, ((data, partition), cell) in zip(axes, cells, strict=True):
        for panel, x in zip(panels, X_LABELS, strict=True):
            for method, run in cell.groupby("method"):
                look = style.look(methods.index(str(method)))
                lines.errors(panel, run[x], run["accuracy"], str(method), look)
        panels[0].set(
            title=f"{caption.joined([data])}, {PARTITIONS.get(str(partition), partition)}"
        )
        panels[0].set(ylabel="Test error (%)")
    for panel, label in zip(axes[-1], X_LABELS.values(), strict=True):
        panel.set_xlabel(label)
    for panel in flat:
        style.logarithmic(panel, "xy")
    style.legend(figure, columns=7)
    return figure


def note(rows: pd.DataFrame) -> str:
    return (
        "The test error against time and against traffic, on log scales, for one seed. Each method "
        f"is shown at the settings with which it ends best. {caption.cluster(rows)} "
        f"{caption.conditions(best_curves(rows), error_bars=False)}"
    )


APART = ("data", "data.path", "rounds", *TUNED)
FIGURE = SweepFigure(draw, NEEDS, note, apart=APART)
