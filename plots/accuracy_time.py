"""Accuracy against time: method=auto and its peers, from experiments/race.py."""

import sys

import pandas as pd
from matplotlib.figure import Figure

from eddl.cli.figure import draw_benchmark
from eddl.figures import style

MAKE = "python experiments/race.py MNIST_FOLDER"
TARGET_PERCENT = 97


def median_runs(curves: pd.DataFrame) -> list[pd.DataFrame]:
    """Of each system, the fastest first."""
    chosen = []
    for _, rows in curves.groupby("system"):
        ends = rows.groupby("seed")["seconds"].max().sort_values()
        chosen.append(rows[rows["seed"] == ends.index[len(ends) // 2]])
    return sorted(chosen, key=lambda run: (run["workers"].max() == 1, run["seconds"].max()))


def shown(curves: pd.DataFrame) -> pd.DataFrame:
    curves = curves.query("mbps == 100 or workers == 1")
    # Of several BLAS kernels, the one that the most systems were run with.
    return curves[curves["blas"] == curves.groupby("blas")["system"].nunique().idxmax()]


def draw(curves: pd.DataFrame) -> Figure:
    figure, (panel,) = style.panels(height=2.6)
    figure.set_figwidth(style.PAGE_INCHES)
    for index, run in enumerate(median_runs(shown(curves))):
        look, alone = style.look(index), run["workers"].max() == 1
        panel.plot(
            run["seconds"],
            100 * run["accuracy"],
            look.line,
            color=style.GREY if alone else look.colour,
            linewidth=0.7 if alone else 1.4,
            marker=look.marker,
            markevery=[-1],
            markersize=4.5,
            label=f"{run['system'].iloc[0]}: {run['seconds'].max():.1f} s",
        )
    panel.axhline(TARGET_PERCENT, color=style.GREY, linewidth=0.5, zorder=0)
    panel.set(xlabel="Training time (s)", ylabel="Test accuracy (%)", xlim=0, ylim=(90, 97.6))
    panel.legend(loc="lower right", title=f"Time to {TARGET_PERCENT}%", alignment="left")
    panel.grid(False)
    return figure


def note(curves: pd.DataFrame) -> str:
    return (
        "The test accuracy on MNIST against time, for a network with PerNet's hidden layers. The "
        "runs are measured on the tc testbed, where 8 workers share 2 x86-64 cores and have links "
        "of 100 Mbps. The runs in one process need no network. Each line is the median run of "
        f"{shown(curves)['seed'].nunique()} seeds, with the best recipe found for its system."
    )


if __name__ == "__main__":
    sys.exit(draw_benchmark("race_curves", MAKE, draw, "accuracy_time", note))
