"""Loss and accuracy against a fixed τ, with the adaptive result marked, and τ over time."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import curves, origin, style
from eddl.figures.drawing import SweepFigure

NEEDS = ("part", "shows", "data.partition", "fixed_tau", "tau", "loss", "accuracy", "delay_ms")
CASES = {"uniform": "case 1", "by_class": "case 2", "full": "case 3", "mixed": "case 4"}


def draw(rows: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(2 * style.COLUMN_INCHES, 4.2), layout="constrained")
    loss, accuracy, course, delay = axes = list(figure.subplots(2, 2).flat)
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
                "*",
                color=look.colour,
                markersize=10,
                markeredgecolor="black",
            )
        rounds = curves.select(own, part="cases", shows="round", seed=rows["seed"].min())
        course.step(rounds["at"], rounds["tau"], look.line, color=look.colour)
        delays = curves.select(own, part="delay", shows="result").groupby("delay_ms")["tau"].mean()
        delay.plot(delays, look.line, color=look.colour, marker=look.marker)
    loss.set(xscale="log", xlabel="τ", ylabel="Training loss")
    accuracy.set(xscale="log", xlabel="τ", ylabel="Test accuracy (%)")
    course.set(yscale="log", xlabel="Training time (s)", ylabel="τ")
    delay.set(xscale="log", xlabel="Delay each way (ms)", ylabel="Mean τ", ylim=0)
    style.title(axes, ["Loss", "Accuracy", "The adaptive τ over time", "The adaptive τ by delay"])
    style.legend(figure, columns=4)
    return figure


def note(rows: pd.DataFrame) -> str:
    seeds = rows["seed"].nunique()
    text = origin.describe(rows.drop(columns="seed"))
    marks = "Lines are fixed τ, and stars the adaptive runs at their mean τ."
    return f"{text} {marks} Means of up to {seeds} seeds."


FIGURE = SweepFigure(draw, NEEDS, note, apart=("method.tau", "net.delay_ms"))
