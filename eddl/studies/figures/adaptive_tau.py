"""Loss and accuracy against a fixed τ, with the adaptive result marked, and τ over time."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import caption, curves, origin, style
from eddl.figures.drawing import SweepFigure

NEEDS = ("part", "shows", "data.partition", "fixed_tau", "tau", "loss", "accuracy", "delay_ms")
CASES = {"uniform": "case 1", "by_class": "case 2", "full": "case 3", "mixed": "case 4"}


def draw(rows: pd.DataFrame) -> Figure:
    figure, axes = style.grid(2, 2, height=2.1)
    loss, accuracy, course, delay = axes
    rows = rows.assign(percent=100 * rows["accuracy"])
    names = sorted(origin.values(rows, "data.partition"), key=lambda name: CASES.get(name, name))
    for index, name in enumerate(names):
        own, look = rows[rows["data.partition"] == name], style.look(index)
        results = curves.select(own, part="cases", shows="result")
        adaptive = results[results["fixed_tau"].isna()]
        for panel, y in ((loss, "loss"), (accuracy, "percent")):
            means = results.groupby("fixed_tau")[y].mean()
            label = f"{CASES.get(name, '')} ({name})".strip()
            panel.plot(means, look.line, color=look.colour, marker=look.marker, label=label)
            panel.plot(
                adaptive["tau"].mean(),
                adaptive[y].mean(),
                look.marker,
                color=look.colour,
                markersize=7,
                zorder=3,
                markeredgecolor="black",
            )
        rounds = curves.select(own, part="cases", shows="round", seed=rows["seed"].min())
        course.step(rounds["at"], rounds["tau"], look.line, color=look.colour)
        delays = curves.select(own, part="delay", shows="result").groupby("delay_ms")["tau"].mean()
        delay.plot(delays, look.line, color=look.colour, marker=look.marker)
    loss.set(xlabel="τ", ylabel="Training loss")
    accuracy.set(xlabel="τ", ylabel="Test accuracy (%)")
    course.set(xlabel="Training time (s)", ylabel="τ")
    delay.set(xlabel="Delay each way (ms)", ylabel="Mean τ", ylim=0)
    for panel, which in zip(axes, "xxyx", strict=True):
        style.logarithmic(panel, which)
    loss.plot([], [], "o", color="white", markeredgecolor="black", markersize=7, label="adaptive τ")
    style.title(axes, ["Loss", "Accuracy", "The adaptive τ over time", "The adaptive τ by delay"])
    style.legend(figure, columns=5)
    return figure


def note(rows: pd.DataFrame) -> str:
    return (
        "Adaptive aggregation under each partition of the data, where τ is the number of local "
        "steps in a round. In (a) and (b), lines are runs at a fixed τ, and the large markers are "
        "the adaptive runs at their mean τ. Panel (c) follows the first seed. "
        f"{caption.conditions(rows, error_bars=False)} {caption.seeds(rows, error_bars=False)}"
    )


FIGURE = SweepFigure(draw, NEEDS, note, apart=("method.tau", "net.delay_ms", "rounds"))
