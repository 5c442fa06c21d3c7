"""The local and the global model's accuracy, over the two settings of the synthetic apps."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddl.figures import caption, origin, style
from eddl.figures.curves import select
from eddl.figures.drawing import SweepFigure
from eddl.studies.figures import paper

DISGUISED, DISTINCTNESS = "data.disguised", "data.distinctness"
NEEDS = ("community", "scenario", "accuracy", DISGUISED, DISTINCTNESS)


def draw(rows: pd.DataFrame) -> Figure:
    scenarios, shares = origin.values(rows, "scenario"), origin.values(rows, DISGUISED)
    cells = [(scenario, share) for scenario in scenarios for share in shares]
    figure, axes = style.grid(len(scenarios), len(shares), height=1.8, sharey=True)
    for panel, (scenario, share) in zip(axes, cells, strict=True):
        draw_models(panel, select(rows[rows[DISGUISED] == share], scenario=scenario))
    for panel in axes[:: len(shares)]:
        panel.set_ylabel("Test accuracy (%)")
    style.title(axes, [f"Scenario {each}, {100 * share:g}% disguised" for each, share in cells])
    style.legend(figure, 4 if len(shares) > 1 else 2)
    return figure


def draw_models(panel: Axes, rows: pd.DataFrame) -> None:
    for name in origin.values(rows, "community"):
        is_global = name.startswith("global")
        look, label = style.look(int(is_global)), "Global" if is_global else "Local"
        means = 100 * select(rows, community=name).groupby(DISTINCTNESS)["accuracy"].mean()
        panel.plot(means, look.line, marker=look.marker, color=look.colour, label=label)
        if has_paper_work(rows):
            stated = panel.axhline(paper.TABLE_3[name][0], color="black", linewidth=0.6, zorder=1)
            stated.set(linestyle=look.line, label=f"{paper.LABEL}, {label.lower()}")
    panel.set(xticks=origin.values(rows, DISTINCTNESS), xlabel="Distinctness of the families")


def has_paper_work(rows: pd.DataFrame) -> bool:
    return paper.has_work(rows.drop(columns=[DISGUISED, DISTINCTNESS]))


def note(rows: pd.DataFrame) -> str:
    known = " Level black lines are the paper's Table 3." if has_paper_work(rows) else ""
    return (
        "The accuracy of a local model and of the global one on the community's test set, as the "
        "generator's share of disguised malware and the distinctness of its families vary."
        f"{known} {caption.conditions(rows.drop(columns='emulated_devices'), error_bars=False)} "
        f"{caption.seeds(rows, error_bars=False)}"
    )


FIGURE = SweepFigure(draw, NEEDS, note)
