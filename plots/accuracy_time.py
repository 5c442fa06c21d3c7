"""Accuracy against time: method=auto and its peers, from experiments/race.py."""

import sys

import pandas as pd
from matplotlib.figure import Figure

from eddl.cli.figure import draw_benchmark
from eddl.figures import style

MAKE = "python experiments/race.py MNIST_FOLDER"
TARGET_PERCENT = 97
NOTE = (
    "Measured on the tc testbed: MNIST, PerNet's hidden layers, 8 workers that share 2 x86-64 "
    "cores, 100 Mbps. Each line is the median run of {seeds} seeds, with the best recipe found. "
    "One process needs no network."
)


def median_runs(curves: pd.DataFrame) -> list[pd.DataFrame]:
    """Of each system, the fastest first."""
    chosen = []
    for _, rows in curves.groupby("system"):
        ends = rows.groupby("seed")["seconds"].max().sort_values()
        chosen.append(rows[rows["seed"] == ends.index[len(ends) // 2]])
    return sorted(chosen, key=lambda run: (run["workers"].max() == 1, run["seconds"].max()))


def draw(curves: pd.DataFrame) -> Figure:
    curves = curves.query("mbps == 100 or workers == 1")
    # Of several BLAS kernels, the one that the most systems were run with.
    curves = curves[curves["blas"] == curves.groupby("blas")["system"].nunique().idxmax()]
    figure, (panel,) = style.panels(height=2.6)
    figure.set_figwidth(2 * style.COLUMN_INCHES)
    for index, run in enumerate(median_runs(curves)):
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
    style.footnote(figure, NOTE.format(seeds=curves["seed"].nunique()))
    return figure


if __name__ == "__main__":
    sys.exit(draw_benchmark("race_curves", MAKE, draw, "accuracy_time"))
