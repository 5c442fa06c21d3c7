"""Figure 15: how much training slows a worker's and a leader's own work."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddl.figures import origin, style
from eddl.figures.drawing import SweepFigure

WORKLOADS = {"cpu": "CPU (sysbench)", "memory": "Memory (sysbench)", "network": "Network (iperf3)"}
NEEDS = ("node", "workers", "batch_size", "workload", "slowdown", "undisturbed_cpu_share")
BAR = 0.26


def draw(rows: pd.DataFrame) -> Figure:
    nodes = [node for node in ("worker", "leader") if node in set(rows["node"])]
    figure, axes = style.panels(len(nodes), share_y=True, height=1.9)
    for panel, node in zip(axes, nodes, strict=True):
        bars(panel, rows[rows["node"] == node], "batch_size" if node == "worker" else "workers")
        panel.set_ylabel("Throughput lost (%)")
    style.title(axes, [f"Beside a {node}" for node in nodes])
    style.legend(figure)
    return figure


def bars(panel: Axes, rows: pd.DataFrame, by: str) -> None:
    cpu_shares = rows.groupby(by)["undisturbed_cpu_share"].mean()
    places = np.arange(len(cpu_shares))
    for index, (workload, label) in enumerate(WORKLOADS.items()):
        slowdowns = rows[rows["workload"] == workload].groupby(by)["slowdown"]
        percent = 100 * slowdowns.agg(["mean", "std"]).reindex(cpu_shares.index)
        look = style.look(index)
        panel.bar(
            places + (index - 1) * BAR,
            percent["mean"],
            BAR,
            yerr=percent["std"],
            label=label,
            color=look.colour,
            hatch=look.hatch,
            edgecolor="white",
            error_kw={"linewidth": 0.7, "capsize": 1.5},
        )
    panel.axhline(0, color="black", linewidth=0.6)
    panel.set_xticks(places, [f"{size:,}\n({share:.0%})" for size, share in cpu_shares.items()])
    name = {"batch_size": "Batch size", "workers": "Workers"}[by]
    panel.set_xlabel(f"{name} (training's share of the core)")


def note(rows: pd.DataFrame) -> str:
    text = origin.describe(rows.drop(columns="seed", errors="ignore"))
    if rates := origin.values(rows, "mbps"):
        text += f" Links: {', '.join(f'{mbps:g}' for mbps in rates)} Mbps."
    if rows["batch_size"].nunique() > 1:
        text += " A larger batch stands in for a slower board."
    if rows.duplicated(["node", "workers", "batch_size", "workload"]).any():
        text += " Error bars: standard deviation over repeats."
    return text


FIGURE = SweepFigure(draw, NEEDS, note)
