"""Figure 1 and Table 3: the sizes of the groups, and local models against the global one."""

import json

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from eddl.figures import origin, style
from eddl.figures.curves import select
from eddl.figures.drawing import SweepFigure

NEEDS = ("community", "scenario", "accuracy", "recall", "benign_sizes", "other_sizes")
MEASURES = {"accuracy": "Accuracy", "recall": "Recall of malware"}


def draw(rows: pd.DataFrame) -> Figure:
    scenarios = origin.values(rows, "scenario")
    figure, (sizes, *axes) = style.panels(1 + len(scenarios))
    group_sizes(sizes, rows.iloc[0])
    for panel, scenario in zip(axes, scenarios, strict=True):
        accuracies(panel, select(rows, scenario=scenario))
    style.title([sizes, *axes], ["Group sizes", *(f"Scenario {each}" for each in scenarios)])
    style.legend(figure, panels=axes)
    return figure


def group_sizes(panel: Axes, row: "pd.Series[str]") -> None:
    benign, others = (json.loads(row[key]) for key in ("benign_sizes", "other_sizes"))
    sides = {"Benign categories": benign, "Malware families" if benign else "Groups": others}
    for index, (label, sizes) in enumerate(sides.items()):
        if sizes:
            look = style.look(index + 2)
            ranks = range(1, len(sizes) + 1)
            panel.plot(ranks, sizes, look.marker, color=look.colour, markersize=2, label=label)
    panel.set(xlabel="Rank by size", ylabel="Entries", yscale="log")
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    panel.set_ylim(top=8 * max(benign + others))
    panel.legend(loc="upper right", handlelength=1)


def accuracies(panel: Axes, rows: pd.DataFrame) -> None:
    names = origin.values(rows, "community")  # capitals sort first, so the global model is last
    for index, (y, label) in enumerate(MEASURES.items()):
        if rows[y].isna().all():
            continue
        percent = 100 * rows.groupby("community")[y].agg(["mean", "std"]).reindex(names)
        look = style.look(index)
        panel.errorbar(
            range(len(names)),
            percent["mean"],
            percent["std"],
            fmt=look.marker,
            color=look.colour,
            elinewidth=0.6,
            capsize=1.5,
            label=label,
        )
    ticks = ["Global" if name.startswith("global") else name for name in names]
    panel.set_xticks(range(len(names)), ticks)
    panel.set(xlabel="Model", ylabel="In the community (%)", xlim=(-0.6, len(names) - 0.2))


def note(rows: pd.DataFrame) -> str:
    return origin.describe(rows.drop(columns="emulated_devices", errors="ignore"))


FIGURE = SweepFigure(draw, NEEDS, note)
