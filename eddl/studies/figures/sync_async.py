"""Figures 7-10: accuracy and training time under sync and async, and the ratio of their times."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddl.figures import caption, lines, origin, style
from eddl.figures.curves import select
from eddl.figures.drawing import SweepFigure
from eddl.studies.figures import paper, to_accuracy
from eddl.studies.figures.derived import matched_epochs, scored, time_ratios

NEEDS = ("workers", "method", "mbps", "epochs", "accuracy", "train_seconds")
PAPER_AXIS = (65, 100)  # of Figure 7
MARKERS = ("osD", "^v>")  # by method, and by epochs from the most down


def main_study(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["part"] != to_accuracy.PART]


def by_method_and_epochs(panel: Axes, rows: pd.DataFrame, y: str) -> None:
    """The colour is the method's, and the line is the epoch count's.

    The first method's lines are wider, so that they show where another's lie on them.
    """
    for colour, method in enumerate(style.methods(rows)):
        for shape, epochs in enumerate(origin.values(rows, "epochs")[::-1]):
            marker, line = MARKERS[colour % 2][shape % 3], style.look(shape).line
            look = style.Look(style.look(colour).colour, marker, line, "", 1.0 if colour else 1.6)
            part = select(rows, method=method, epochs=epochs)
            lines.series(panel, part, y, f"{method}-{epochs:g}", look)


def has_paper_epochs(rows: pd.DataFrame) -> bool:
    return paper.has_setting(rows) and matched_epochs(rows) == (20, 30)


def accuracy_panel(panel: Axes, rows: pd.DataFrame) -> None:
    rows = lines.in_percent(rows)
    by_method_and_epochs(panel, rows, "accuracy")
    lines.key(panel, rows)
    lines.finish(panel, rows["workers"], "Workers", "Test accuracy (%)", zero=False)
    if has_paper_epochs(rows):
        known = paper.ASYNC_20_PERCENT
        paper.stars(panel, known, known.values(), "Paper, async-20")
        least = rows.groupby(["cluster", "method", "epochs", "workers"])["accuracy"].mean().min()
        panel.set_ylim(min(PAPER_AXIS[0], least - 1), PAPER_AXIS[1])
        panel.locator_params(axis="y", nbins=8)
        enlarge(panel, rows[rows["epochs"] > rows["epochs"].min()])


def enlarge(panel: Axes, rows: pd.DataFrame) -> None:
    """An inset for the longer runs, which lie close together on the paper's axis."""
    inset = panel.inset_axes((0.1, 0.09, 0.5, 0.44))
    by_method_and_epochs(inset, rows, "accuracy")
    inset.set_xticks([x for x in origin.values(rows, "workers") if x == 1 or x % 4 == 0])
    inset.tick_params(labelsize=style.NOTE_POINTS, length=2, pad=1.5)
    inset.locator_params(axis="y", nbins=4, integer=True)
    inset.spines[:].set(visible=True, linewidth=0.5)
    name = f"{caption.of(rows, 'epochs')} epochs"
    inset.text(0.03, 0.04, name, transform=inset.transAxes, fontsize=style.NOTE_POINTS)


def time_panel(panel: Axes, rows: pd.DataFrame) -> None:
    by_method_and_epochs(panel, rows, "train_seconds")
    lines.key(panel, rows)
    lines.finish(panel, rows["workers"], "Workers", "Training time (s)", zero=False)
    style.logarithmic(panel, "y")
    if has_saturation_marks(rows):
        panel.set_ylim(top=1.25 * panel.get_ylim()[1])
        paper.sizes(panel, paper.SATURATION)


def has_saturation_marks(rows: pd.DataFrame) -> bool:
    return paper.has_setting(rows) and paper.SLOW_MBPS in origin.values(rows, "mbps")


def ratio_panel(panel: Axes, rows: pd.DataFrame) -> None:
    ratios = time_ratios(rows)
    for index, mbps in enumerate(origin.values(ratios, "mbps")):
        look = replace(style.look(index), colour=style.look(2 if index % 2 else 6).colour)
        lines.series(panel, select(ratios, mbps=mbps), "ratio", origin.link(mbps), look)
    panel.axhline(1, color=style.GREY, linewidth=0.6)
    label = "Time of async-{1} / sync-{0}".format(*matched_epochs(rows) or ())
    lines.finish(panel, ratios["workers"], "Workers", label, zero=False)
    panel.margins(y=0.25)
    if has_saturation_marks(rows):
        paper.sizes(panel, {f"least at {paper.SLOW_MBPS} Mbps": paper.LEAST_RATIO_SIZE})


def with_ratios(rows: pd.DataFrame) -> pd.DataFrame:
    """The main study, if it has a pair of runs to divide."""
    rows = main_study(rows)
    return rows if len(time_ratios(rows)) else rows[:0]


def figure7(rows: pd.DataFrame) -> Figure:
    figure, (panel,) = style.panels(height=2.9)
    accuracy_panel(panel, rows)
    style.legend(figure, 3)
    return figure


def time_figure(rows: pd.DataFrame) -> Figure:
    figure, (panel,) = style.panels(height=2.5)
    time_panel(panel, rows)
    style.legend(figure, 3)
    return figure


def figure10(rows: pd.DataFrame) -> Figure:
    figure, (panel,) = style.panels(height=2.1)
    ratio_panel(panel, rows)
    lines.key(panel, rows)
    style.legend(figure, 3)
    return figure


def overview(rows: pd.DataFrame) -> Figure:
    painters: dict[str, Callable[[Axes], None]] = {}
    if len(accuracies := scored(rows)):
        title = f"Accuracy, {origin.link(accuracies['mbps'].iloc[0])}"
        painters[title] = partial(accuracy_panel, rows=accuracies)
    for mbps in origin.values(rows, "mbps")[::-1]:
        title = f"Training time, {origin.link(mbps)}"
        painters[title] = partial(time_panel, rows=select(rows, mbps=mbps))
    if len(with_ratios(rows)):
        painters["Ratio of training times"] = partial(ratio_panel, rows=rows)
    figure, axes = style.wrapped(len(painters), height=2.6)
    for panel, paint in zip(axes, painters.values(), strict=True):
        paint(panel)
    style.title(axes, list(painters))
    style.legend(figure, 6 if len(axes) > 1 else 3)
    return figure


def about_accuracy(rows: pd.DataFrame) -> str:
    link = origin.link(rows["mbps"].max())
    text = (
        f"The test accuracy after {caption.of(rows, 'epochs')} epochs at {link}, by cluster size."
    )
    marks = " The inset enlarges the longer runs. Stars are the accuracies that the paper states."
    return text + marks if has_paper_epochs(rows) else text


def about_time(rows: pd.DataFrame) -> str:
    links = caption.joined(map(origin.link, origin.values(rows, "mbps")))
    text = f"The training time for {caption.of(rows, 'epochs')} epochs at {links}, on a log scale."
    marks = " Upright lines mark the sizes beyond which the paper's times stop falling."
    return text + marks if has_saturation_marks(rows) else text


def about_ratio(rows: pd.DataFrame) -> str:
    text = "The time of {1} epochs of async over that of {0} epochs of sync, by cluster size."
    marks = " An upright line marks the size at which the paper's ratio is least at 100 Mbps."
    return text.format(*matched_epochs(rows) or ()) + (marks if has_saturation_marks(rows) else "")


def about_all(rows: pd.DataFrame) -> str:
    accuracy = about_accuracy(scored(rows)) if len(scored(rows)) else ""
    return f"{accuracy} {about_time(rows)} {about_ratio(rows) if len(with_ratios(rows)) else ''}"


def captioned(
    draw: Callable[[pd.DataFrame], Figure],
    about: Callable[[pd.DataFrame], str],
    chosen: Callable[[pd.DataFrame], pd.DataFrame],
) -> SweepFigure:
    def note(rows: pd.DataFrame) -> str:
        return f"{about(rows)} {caption.of_series(rows, 'train_seconds')}"

    return SweepFigure(draw, NEEDS, note, select=lambda rows: chosen(main_study(rows)))


FIGURE = captioned(overview, about_all, main_study)
FIGURES = {
    "figure7": captioned(figure7, about_accuracy, scored),
    "figure8": captioned(time_figure, about_time, partial(select, mbps=paper.FAST_MBPS)),
    "figure9": captioned(time_figure, about_time, partial(select, mbps=paper.SLOW_MBPS)),
    "figure10": captioned(figure10, about_ratio, with_ratios),
    "to_accuracy": to_accuracy.FIGURE,
}
