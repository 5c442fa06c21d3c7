"""Every method's test error against time, at its best rate, on equal and on unequal devices."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import caption, lines, origin, style
from eddl.figures.curves import select
from eddl.figures.drawing import SweepFigure

NEEDS = ("method", "stragglers", "shows", "at", "accuracy")


def scores_of(rows: pd.DataFrame) -> pd.DataFrame:
    """A method that has no grid of rates gets the rate 0."""
    scores = select(rows, shows="score")
    return scores.assign(lr=scores["lr"].fillna(0) if "lr" in scores else 0)


def best_curves(scores: pd.DataFrame) -> pd.DataFrame:
    """The first seed of each method, at the rate with the highest mean accuracy over its runs.

    Several rates often end alike, and the mean prefers the one that gets there first.
    """
    cell = ["stragglers", "method"]
    means = scores.groupby([*cell, "lr"])["accuracy"].mean().sort_values().reset_index()
    best = scores.merge(means.drop_duplicates(cell, keep="last")[[*cell, "lr"]])
    return best[best["seed"] == best.groupby(cell)["seed"].transform("min")]


def draw(scores: pd.DataFrame) -> Figure:
    best = best_curves(scores)
    counts, methods = origin.values(best, "stragglers"), style.methods(best)
    figure, axes = style.wrapped(len(counts), height=3.2, sharex=True, sharey=True)
    for panel, count in zip(axes, counts, strict=True):
        for index, method in enumerate(methods):
            if len(run := select(best, stragglers=count, method=method)):
                label = f"{method}, lr {rate:g}" if (rate := run["lr"].max()) else method
                lines.errors(panel, run["at"], run["accuracy"], label, style.look(index))
        panel.set(xlabel="Training time (s)", ylabel="Test error (%)")
        panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2)
    for panel in axes:
        style.logarithmic(panel, "xy")
    style.title(axes, [f"{count} slow workers" if count else "Equal workers" for count in counts])
    return figure


def note(scores: pd.DataFrame) -> str:
    text = "The test error of each method against time, on log scales, for one seed."
    if tried := scores[scores["lr"] > 0].groupby("method")["lr"].nunique().tolist():
        text += (
            f" A method with a learning rate beside its name is shown at the best of up to "
            f"{max(tried)} rates, which is the one with the highest mean accuracy over the run."
        )
    text += " All other settings are the defaults." if tried else " Each has its defaults."
    if scores["stragglers"].any():
        text += f" A slow worker is {caption.of(scores, 'slowdown')} times slower."
    return f"{text} {caption.cluster(scores)} {caption.conditions(scores, error_bars=False)}"


FIGURE = SweepFigure(draw, NEEDS, note, apart=("lr",), select=scores_of)
