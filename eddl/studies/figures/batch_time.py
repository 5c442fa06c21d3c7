"""Figure 6: a batch's time, and the share of it that exchanging parameters takes."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddl.figures import caption, lines, origin, style
from eddl.figures.curves import select
from eddl.figures.drawing import SweepFigure
from eddl.studies.figures import paper
from eddl.studies.figures.derived import with_batch_seconds

NEEDS = ("workers", "method", "mbps", "compute_seconds", "sync_seconds")
STARS = "Paper's share"


def paper_shares(rows: pd.DataFrame, mbps: int) -> dict[str, float]:
    is_alike = paper.has_setting(rows) and paper.LARGEST in origin.values(rows, "workers")
    return paper.SYNC_SHARES.get(mbps, {}) if is_alike else {}


def times(panel: Axes, rows: pd.DataFrame, mbps: int) -> None:
    part = select(rows, mbps=mbps)
    for index, method in enumerate(style.methods(rows)):
        lines.series(panel, select(part, method=method), "batch_seconds", method, style.look(index))
    lines.series(panel, part, "compute_seconds", "Local training", style.look(2))
    lines.key(panel, rows)
    for method, share in paper_shares(rows, mbps).items():
        seconds = part["compute_seconds"].median() / (1 - share)
        paper.stars(panel, [paper.LARGEST], [seconds], STARS)
        upward = 3 if method == "sync" else -3
        style.remark(panel, f"{share}", (paper.LARGEST, seconds), (5, upward))
        panel.set_xlim(0.3, paper.LARGEST + 2.4)
    lines.finish(panel, rows["workers"], "Workers", "Time for a batch (s)")


def shares(panel: Axes, rows: pd.DataFrame, mbps: int) -> None:
    for index, method in enumerate(style.methods(rows)):
        part = select(rows, mbps=mbps, method=method)
        lines.series(panel, part, "sync_share", method, style.look(index))
    for share in paper_shares(rows, mbps).values():
        paper.stars(panel, [paper.LARGEST], [share], STARS)
    lines.finish(panel, rows["workers"], "Workers", "Sync time's share")
    panel.set_ylim(0, 1)


def figure6(rows: pd.DataFrame) -> Figure:
    rates = origin.values(rows, "mbps")[::-1]
    figure, axes = style.panels(len(rates), height=1.9)
    for panel, mbps in zip(axes, rates, strict=True):
        times(panel, rows, mbps)
    style.title(axes, [origin.link(mbps) for mbps in rates])
    style.legend(figure, 3)
    return figure


def overview(rows: pd.DataFrame) -> Figure:
    rates = origin.values(rows, "mbps")[::-1]
    figure, axes = style.grid(len(rates), 2)
    for left, right, mbps in zip(axes[::2], axes[1::2], rates, strict=True):
        times(left, rows, mbps)
        shares(right, rows, mbps)
    kinds = ("Batch time", "Sync time's share")
    style.title(axes, [f"{kind}, {origin.link(mbps)}" for mbps in rates for kind in kinds])
    style.legend(figure, 7)
    return figure


def note(rows: pd.DataFrame) -> str:
    text = (
        f"The time to train a batch of {caption.of(rows, 'batch_size')} samples, by cluster size. "
        "It is the local training time plus the sync time, in which parameters are exchanged."
    )
    if any(paper_shares(rows, mbps) for mbps in origin.values(rows, "mbps")):
        text += (
            f" Stars are the paper's shares of sync time with {paper.LARGEST} workers. On an axis "
            "of time, a star stands where that share and our local training time put it. "
            "The emulation is fitted to these shares."
        )
    return f"{text} {caption.of_series(rows, 'sync_seconds')}"


FIGURE = SweepFigure(overview, NEEDS, note, select=with_batch_seconds)
FIGURES = {"figure6": SweepFigure(figure6, NEEDS, note, select=with_batch_seconds)}
