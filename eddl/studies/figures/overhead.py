"""Figure 15: how much training slows a worker's and a leader's own work."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddl.figures import bars, caption, origin, style
from eddl.figures.curves import select
from eddl.figures.drawing import SweepFigure
from eddl.studies.figures import paper

WORKLOADS = {"cpu": "CPU", "memory": "Memory", "network": "Network"}
NEEDS = ("node", "workers", "batch_size", "workload", "slowdown", "undisturbed_cpu_share")
AXES = {"worker": ("batch_size", "Batch size"), "leader": ("workers", "Workers")}


def draw(rows: pd.DataFrame) -> Figure:
    nodes = [node for node in AXES if node in set(rows["node"])]
    figure, axes = style.panels(len(nodes), share_y=True, height=1.85)
    for panel, node in zip(axes, nodes, strict=True):
        draw_node(panel, select(rows, node=node), node)
    style.title(axes, [f"{node.capitalize()} node" for node in nodes])
    style.legend(figure, 4)
    return figure


def draw_node(panel: Axes, rows: pd.DataFrame, node: str) -> None:
    by, name = AXES[node]
    rows, sizes = rows.assign(percent=100 * rows["slowdown"]), origin.values(rows, by)
    series = {label: select(rows, workload=workload) for workload, label in WORKLOADS.items()}
    bars.grouped(panel, series, "percent", by, sizes)
    for bar, workload in enumerate(WORKLOADS):
        for workers, percent in paper.OVERHEAD_PERCENT[node].get(workload, {}).items():
            for size in origin.values(select(like_paper(rows), workers=workers), by):
                place = bars.place(sizes.index(size), bar, len(series))
                paper.stars(panel, [place], [percent], size=10)
    shares = rows.groupby(by)["undisturbed_cpu_share"].mean()
    panel.set_xticklabels([f"{size:,} ({share:.0%})" for size, share in shares.items()])
    panel.axhline(0, color="black", linewidth=0.6)
    panel.set(xlabel=f"{name} (training's share of the core)", ylabel="Throughput lost (%)")


def like_paper(rows: pd.DataFrame) -> pd.DataFrame:
    alike = select(rows, batch_size=paper.BATCH_SIZE, mbps=paper.SLOW_MBPS)
    return alike if paper.has_work(rows) else rows[:0]


def note(rows: pd.DataFrame) -> str:
    text = (
        "The share of its throughput that a node's own workload loses beside training, at "
        f"{origin.link(rows['mbps'].max())}. The CPU and memory workloads are sysbench's, and the "
        f"network workload is iperf3. {caption.conditions(rows, error_bars=False)}"
    )
    if len(like_paper(rows)):
        text += " Stars are the losses that the paper measured on ODROID-XU4 boards."
    if rows["batch_size"].nunique() > 1:
        text += " A larger batch stands in for a slower board."
    repeats = rows.groupby(["node", "workers", "batch_size", "workload"]).size().max()
    if repeats > 1:
        text += f" Error bars are one standard deviation over {repeats} repeats."
    return text


FIGURE = SweepFigure(draw, NEEDS, note)
FIGURES = {"figure15": FIGURE}
