"""Each method's test error against time and against bytes, at the best settings that were tried."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from eddl.errors import require
from eddl.figures import origin, style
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
    figure = Figure(figsize=(2 * style.COLUMN_INCHES, 1.35 * cells.ngroups), layout="constrained")
    axes = figure.subplots(cells.ngroups, 2, sharex="col", sharey="row", squeeze=False)
    for panels, ((data, partition), cell) in zip(axes, cells, strict=True):
        for panel, x in zip(panels, X_LABELS, strict=True):
            for method, run in cell.groupby("method"):
                look = style.look(methods.index(str(method)))
                (line,) = panel.plot(run[x], 100 - 100 * run["accuracy"], look.line, label=method)
                line.set(color=look.colour, marker=look.marker, markevery=[-1], markersize=4)
            _logarithmic(panel)
        panels[0].set(title=f"{data}, {PARTITIONS.get(str(partition), partition)}")
        panels[0].set(ylabel="Test error (%)")
    for panel, label in zip(axes[-1], X_LABELS.values(), strict=True):
        panel.set_xlabel(label)
    style.legend(figure, columns=7)
    return figure


def _logarithmic(panel: Axes) -> None:
    panel.set(xscale="log", yscale="log")
    panel.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2.5, 5)))
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())


def note(rows: pd.DataFrame) -> str:
    size = f"{rows['workers'].max()} nodes, {origin.link(rows['mbps'].max())}"
    best = "Each method is shown at the settings with which it ends best."
    return f"{origin.describe(best_curves(rows))} {size}, one seed. {best}"


APART = ("data", "data.path", "rounds", *TUNED)
FIGURE = SweepFigure(draw, NEEDS, note, apart=APART)
