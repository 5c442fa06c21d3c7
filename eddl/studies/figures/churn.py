"""Accuracy and throughput over time while devices come and go, with the events under them."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddl.figures import caption, origin, style
from eddl.figures.curves import select
from eddl.figures.drawing import SweepFigure

NEEDS = ("case", "method", "shows", "at", "accuracy", "samples_per_second")
FAULTS = {
    "kill": "rank {} killed",
    "freeze": "rank {} frozen",
    "cut": "rank {} cut off",
    "leave": "rank {} leaves",
    "join": "rank {} joins",
    "slow": "rank {} slowed",
    "host_loss": "host {} lost",
}
CASES = {"calm": "Undisturbed", "churn": "With the faults"}
RESPONSES = {"loss": ("v", "Lost"), "join": ("^", "Joined"), "restart": ("o", "Restart")}


def shown(rows: pd.DataFrame) -> pd.DataFrame:
    """Runs on different clocks do not belong in one picture, so measured ones win."""
    rows = next(iter(origin.sources(rows).values()))
    return select(rows, seed=rows["seed"].min())


def draw(rows: pd.DataFrame) -> Figure:
    methods = style.methods(rows)
    columns = min(2, len(methods))
    blocks = -(-len(methods) // columns)
    figure, axes = style.grid(3 * blocks, columns, 1.25, height_ratios=[3, 3, 1.7] * blocks)
    unused = set(axes)
    for index, method in enumerate(methods):
        block, column = divmod(index, columns)
        panels = axes[3 * block * columns + column :: columns][:3]
        draw_method(panels, select(rows, method=method))
        panels[0].set_title(f"({chr(ord('a') + index)}) method={method}")
        unused -= {*panels}
    for panel in unused:
        panel.set_visible(False)
    style.legend(figure, 2 * columns)
    return figure


def draw_method(panels: list[Axes], rows: pd.DataFrame) -> None:
    accuracy, throughput, events = panels
    for case, run in rows.groupby("case"):
        troubled = (run["shows"] == "fault").any()
        colour, line = (style.look(0).colour, "-") if troubled else (style.GREY, ":")
        scores, rates = (select(run, shows=what) for what in ("score", "throughput"))
        label = CASES.get(str(case), str(case))
        accuracy.plot(scores["at"], 100 * scores["accuracy"], line, color=colour, label=label)
        throughput.step(rates["at"], rates["samples_per_second"], line, where="pre", color=colour)
    for number, fault in enumerate(select(rows, shows="fault").to_dict("records"), 1):
        for panel in (accuracy, throughput):
            panel.axvline(fault["at"], color=style.PALE, linewidth=0.6, zorder=0)
        events.text(fault["at"], 0, str(number), ha="center", va="center")
        label = f"{number}: {FAULTS[fault['fault']].format(int(fault['rank']))}"
        events.plot([], [], " ", label=label)
    for lane, (kind, (marker, _)) in enumerate(RESPONSES.items(), 1):
        times = select(rows, shows=kind)["at"]
        events.plot(times, [lane] * len(times), marker, color="black", markersize=3.5)
    events.set_yticks(range(4), ["Fault", *(name for _, name in RESPONSES.values())])
    events.set(ylim=(3.6, -0.6), xlabel="Training time (s)")
    accuracy.set(ylabel="Test accuracy (%)", ylim=(0, 103))
    throughput.set(ylabel="Samples a second", ylim=0)
    for panel in panels:
        panel.set_xlim(0, 1.02 * rows["at"].max())
        panel.tick_params(labelbottom=panel is events)


def note(rows: pd.DataFrame) -> str:
    return (
        "The test accuracy and the throughput of one run while devices come and go, on a time axis "
        "for each method. The numbers mark the injected faults. The markers under them show when "
        "the cluster found a rank lost, took one in, or restarted. "
        f"{caption.cluster(rows)} {caption.conditions(rows, error_bars=False)}"
    )


FIGURE = SweepFigure(draw, NEEDS, note, select=shown)
