"""Figure 1 and Table 3: the sizes of the groups, and local models against the global one."""

import json

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddl.figures import caption, origin, style
from eddl.figures.curves import select
from eddl.figures.drawing import SweepFigure
from eddl.studies.figures import paper

NEEDS = ("community", "scenario", "accuracy", "recall", "benign_sizes", "other_sizes")
MEASURES = {"accuracy": "Accuracy", "recall": "Recall of malware"}
APART = 0.15  # from a model's tick to each of its measures


def group_sizes(rows: pd.DataFrame) -> dict[str, list[int]]:
    """The largest first, under a title for each kind of group that the data has."""
    benign, others = (json.loads(rows[key].iloc[0]) for key in ("benign_sizes", "other_sizes"))
    sides = {"Malware families" if benign else "Groups": others, "Benign categories": benign}
    return {title: sizes for title, sizes in sides.items() if sizes}


def draw_sizes(axes: list[Axes], rows: pd.DataFrame) -> None:
    stated = (paper.FAMILY_SIZES, paper.CATEGORY_SIZES)
    for panel, sizes, known in zip(axes, group_sizes(rows).values(), stated, strict=False):
        (dots,) = panel.plot(range(1, len(sizes) + 1), sizes, "o", label="This data")
        dots.set(color=style.look(0).colour, markersize=2.2)
        if paper.has_work(rows):
            paper.stars(panel, known, known.values(), size=6)
        panel.set(xlabel="Index, from the largest", ylabel="Samples")
        panel.locator_params(axis="x", integer=True, min_n_ticks=1)
        if max(sizes) > 10 * min(sizes):
            style.logarithmic(panel, "y")


def figure1(rows: pd.DataFrame) -> Figure:
    titles = list(group_sizes(rows))
    figure, axes = style.panels(len(titles))
    draw_sizes(axes, rows)
    style.title(axes, titles)
    if paper.has_work(rows):
        style.legend(figure)
    return figure


def overview(rows: pd.DataFrame) -> Figure:
    scenarios, titles = origin.values(rows, "scenario"), list(group_sizes(rows))
    figure, axes = style.wrapped(len(titles) + len(scenarios))
    draw_sizes(axes, rows)
    for panel, scenario in zip(axes[len(titles) :], scenarios, strict=True):
        accuracies(panel, select(rows, scenario=scenario))
    style.title(axes, [*titles, *(f"Scenario {each}" for each in scenarios)])
    style.legend(figure, 3, panels=axes[len(titles) :])
    return figure


def accuracies(panel: Axes, rows: pd.DataFrame) -> None:
    names = origin.values(rows, "community")  # capitals sort first, so the global model is last
    for index, (y, label) in enumerate(MEASURES.items()):
        if rows[y].isna().all():
            continue
        percent = 100 * rows.groupby("community")[y].agg(["mean", "std"]).reindex(names)
        look, places = style.look(index), [at + (2 * index - 1) * APART for at in range(len(names))]
        panel.errorbar(
            places,
            percent["mean"],
            percent["std"],
            fmt=look.marker,
            markersize=4,
            color=look.colour,
            elinewidth=0.6,
            capsize=1.5,
            label=label,
        )
        if paper.has_work(rows):
            paper.stars(panel, places, [paper.TABLE_3[name][index] for name in names])
    ticks = ["Global" if name.startswith("global") else name for name in names]
    panel.set_xticks(range(len(names)), ticks)
    panel.locator_params(axis="y", nbins=7, steps=(1, 2, 5, 10))
    panel.set(xlabel="Model", ylabel="In the community (%)", xlim=(-0.6, len(names) - 0.4))


def about_sizes(rows: pd.DataFrame) -> str:
    counts = [
        f"{title.lower()} ({len(sizes)}, with {sum(sizes):,} samples)"
        for title, sizes in group_sizes(rows).items()
    ]
    is_synthetic = True in origin.values(rows, "synthetic")
    data = "the synthetic data" if is_synthetic else caption.of(rows, "data")
    text = f"The sizes of the {caption.joined(counts)} in {data}."
    if paper.has_work(rows):
        text += (
            " Stars are the sizes in the paper's Tables 1 and 2. The generator is built from "
            "those sizes and the paper's totals, and its other sizes are assumed."
        )
    return text


def note(rows: pd.DataFrame) -> str:
    known = " Stars there are the paper's Table 3." if paper.has_work(rows) else ""
    return (
        f"{about_sizes(rows)} Each scenario's panel tests its local models and the global one on "
        f"the community's own test set.{known} "
        f"{caption.conditions(rows.drop(columns='emulated_devices', errors='ignore'))}"
    )


FIGURE = SweepFigure(overview, NEEDS, note)
FIGURES = {"figure1": SweepFigure(figure1, NEEDS, about_sizes)}
