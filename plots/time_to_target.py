"""The time to each task's target on emulated Pi 4s, from experiments/race_boards.py."""

import sys

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddl.cli.figure import draw_benchmark
from eddl.figures import style

MAKE = "python experiments/race_boards.py DATA_FOLDER FASHION_MNIST_FOLDER"
TITLES = {
    "mnist": "MNIST, PerNet, 98%",
    "fashion_mnist": "Fashion-MNIST, LeNet-5, 89%",
    "spoken_digits": "Spoken digits, MLP, 95%",
    "characters": "Shakespeare, transformer, loss 1.8",
}


def draw_task(panel: Axes, runs: pd.DataFrame) -> None:
    runs = runs.assign(missed=runs["seconds_to_target"].isna()).sort_values(["missed", "seconds"])
    medians = [rows.iloc[len(rows) // 2] for _, rows in runs.groupby("system")]
    for run in sorted(medians, key=lambda each: -each["seconds"]):
        system, seconds = run["system"], runs["seconds"][runs["system"] == run["system"]]
        colour = style.look(0).colour if system.startswith("EDDL") else style.PALE
        label = f"{system}: {'>' * int(run['missed'])}{run['seconds']:.3g} s"
        panel.barh(label, run["seconds"], 0.6, color=colour)
        panel.plot(seconds, [label] * len(seconds), ".", color="black")
    panel.grid(False)


def draw(runs: pd.DataFrame) -> Figure:
    tasks = [task for task in TITLES if task in {*runs["task"]}]
    figure, panels = style.panels(len(tasks), height=0.95)
    figure.set_figwidth(style.PAGE_INCHES)
    for panel, task in zip(panels, tasks, strict=True):
        panel.set_title(TITLES[task])
        draw_task(panel, runs[runs["task"] == task])
    panels[-1].set_xlabel("Time to the target on emulated Raspberry Pi 4s (s)")
    return figure


def note(runs: pd.DataFrame) -> str:
    missed = " A > marks a run that was given up short of the target."
    return (
        "The time that each system takes to reach each task's target. The runs are measured on the "
        "tc testbed, with 8 emulated Raspberry Pi 4 boards (6 for the spoken digits) on one "
        f"50 Mbps channel, and with every cost charged. A bar is the median of "
        f"{runs['seed'].nunique()} seeds, which the dots show."
        + (missed if runs["seconds_to_target"].isna().any() else "")
    )


if __name__ == "__main__":
    sys.exit(draw_benchmark("race_boards", MAKE, draw, "race_boards", note))
