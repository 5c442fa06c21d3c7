"""The time to equal accuracy under sync, async, and async at a matched step size."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddl.figures import bars, caption, lines, origin, style
from eddl.figures.curves import select
from eddl.figures.drawing import SweepFigure
from eddl.studies.figures.derived import equal_accuracy, times_to

PART = "to_accuracy"  # of sweep=sync_async
NEEDS = ("case", "workers", "epochs", "accuracy", "train_seconds")
CASES = {"sync": "sync", "async": "async", "matched": "matched"}


def scores_of(rows: pd.DataFrame) -> pd.DataFrame:
    """Each score, with the `target` of its cluster size. A size without one is left out."""
    scores = select(rows, part=PART).dropna(subset="accuracy")
    targets = {size: equal_accuracy(runs) for size, runs in scores.groupby("workers")}
    return scores.assign(target=scores["workers"].map(targets)).dropna(subset="target")


def times(scores: pd.DataFrame) -> pd.DataFrame:
    keys = ["workers", "case"]
    each = {key: times_to(runs["target"].iloc[0], runs) for key, runs in scores.groupby(keys)}
    return pd.concat(each, names=keys).reset_index(keys).reset_index(drop=True)


def draw(scores: pd.DataFrame) -> Figure:
    figure, (upper, lower) = style.panels(2, height=1.9)
    largest = scores["workers"].max()
    draw_times(upper, scores)
    draw_curves(lower, select(scores, workers=largest))
    style.title([upper, lower], ["Time to equal accuracy", f"Learning curves, {largest} workers"])
    style.legend(figure, 3, panels=[upper])
    return figure


def draw_times(panel: Axes, scores: pd.DataFrame) -> None:
    runs, targets = times(scores), scores.groupby("workers")["target"].first()
    series = {label: select(runs, case=case) for case, label in CASES.items()}
    bars.to_target(panel, series, "workers", origin.values(scores, "workers"))
    panel.set_xticklabels([f"{size} ({target:.1%})" for size, target in targets.items()])
    panel.set_xlabel("Workers (target accuracy)")


def draw_curves(panel: Axes, scores: pd.DataFrame) -> None:
    for index, (case, label) in enumerate(CASES.items()):
        if len(runs := select(scores, case=case)):
            means = runs.groupby("epochs")[["train_seconds", "accuracy"]].mean()
            lines.errors(panel, means["train_seconds"], means["accuracy"], label, style.look(index))
    error = 100 - 100 * scores["target"].iloc[0]
    panel.axhline(error, color=style.GREY, linewidth=0.6)
    panel.set(xlabel="Training time (s)", ylabel="Test error (%)", xlim=0)
    panel.set_ymargin(0.2)  # room for the legend
    style.logarithmic(panel, "y")
    panel.legend(loc="upper right", ncols=3, borderaxespad=0)


def note(scores: pd.DataFrame) -> str:
    return (
        f"The time to equal accuracy at {origin.link(scores['mbps'].max())}. Each cluster size's "
        "target is half a point below what sync scores after two thirds of its "
        f"{scores['epochs'].max():g} epochs. Async's averaging halves each step, so the matched "
        f"runs are async at twice the learning rate. The level line in (b) is the target. "
        f"{bars.about_misses(times(scores))} "
        f"{caption.conditions(scores)}"
    )


FIGURE = SweepFigure(draw, NEEDS, note, apart=("method", "lr"), select=scores_of)
