"""The paper's main timings under each duplex, pace and way of sending."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddl.figures import caption, origin, style
from eddl.figures.curves import curve, final, select
from eddl.figures.drawing import SweepFigure
from eddl.studies.figures import paper
from eddl.studies.figures.derived import (
    saturation_size,
    time_ratios,
    with_batch_seconds,
    with_layout,
)

ASSUMED = ["duplex", "net.sends", "step_ms"]
NEEDS = (*ASSUMED, "part", "method", "workers", "mbps", "train_seconds", "sync_seconds", "buc")
USUAL = ("half", "serial", 1100)  # what the other sweeps have
LINKS = (paper.SLOW_MBPS, paper.FAST_MBPS)
METHODS = ("sync", "async")

Values = dict[str, float | None]  # by series


def largest(rows: pd.DataFrame) -> pd.DataFrame:
    return select(rows, workers=rows["workers"].max())


def sync_shares(rows: pd.DataFrame, mbps: int) -> Values:
    rows = with_batch_seconds(largest(select(rows, mbps=mbps)))
    return {method: select(rows, method=method)["sync_share"].mean() for method in METHODS}


def saturation(rows: pd.DataFrame) -> Values:
    slow = select(rows, mbps=paper.SLOW_MBPS)
    return {method: saturation_size(curve(slow, "buc", method=method)) for method in METHODS}


def async_over_sync(rows: pd.DataFrame) -> Values:
    ratios = time_ratios(largest(rows))
    return {origin.link(mbps): select(ratios, mbps=mbps)["ratio"].mean() for mbps in LINKS}


def time_over(rows: pd.DataFrame, column: str, above: str, below: str) -> Values:
    rows = with_layout(final(largest(rows)))
    seconds = rows.groupby([column, "mbps"])["train_seconds"].mean().unstack(column)
    seconds = seconds.reindex(index=LINKS, columns=[above, below])
    return {origin.link(mbps): (seconds[above] / seconds[below])[mbps] for mbps in LINKS}


@dataclass(frozen=True)
class Quantity:
    """A panel: what it derives from one variant's rows of a part, and what the paper states."""

    title: str
    unit: str
    part: str
    derive: Callable[[pd.DataFrame], Values]
    stated: Mapping[str, float] = field(default_factory=dict)  # nothing for a ratio


QUANTITIES = (
    *(
        Quantity(
            f"Sync share, {mbps} Mbps",
            "Share of a batch's time",
            "time",
            partial(sync_shares, mbps=mbps),
            paper.SYNC_SHARES[mbps],
        )
        for mbps in LINKS
    ),
    Quantity("Saturation, 100 Mbps", "Workers", "time", saturation, paper.SATURATION),
    Quantity("Async / sync", "Ratio of times, at 3:2 epochs", "time", async_over_sync),
    Quantity(
        "Flat / split",
        "Ratio of times",
        "lrs",
        partial(time_over, column="layout", above="flat", below="fixed"),
    ),
    Quantity(
        "Static / dynamic",
        "Ratio of times",
        "dispatch",
        partial(time_over, column="dispatch", above="static", below="dynamic"),
    ),
)


def draw(rows: pd.DataFrame) -> Figure:
    variants = sorted(rows[ASSUMED].drop_duplicates().itertuples(index=False), reverse=True)
    figure, axes = style.grid(2, 3, height=0.9 + 0.135 * len(variants), sharey=True)
    for panel, quantity in zip(axes, QUANTITIES, strict=True):
        runs = dict(list(select(rows, part=quantity.part).groupby(ASSUMED)))
        found = {
            at: quantity.derive(runs[each]) for at, each in enumerate(variants) if each in runs
        }
        draw_quantity(panel, quantity, pd.DataFrame(found, dtype=float).T, has_paper_work(rows))
        if USUAL in variants:
            usual = variants.index(USUAL)
            panel.axhspan(usual - 0.5, usual + 0.5, color="#E4E4E4", zorder=0)
    names = [f"{duplex}, {sends}, {ms / 1000:g} s" for duplex, sends, ms in variants]
    axes[0].set_yticks(range(len(names)), names)
    axes[0].set_ylim(len(names) - 0.5, -0.5)
    style.title(axes, [each.title for each in QUANTITIES])
    style.legend(figure, 6)
    return figure


def draw_quantity(panel: Axes, quantity: Quantity, found: pd.DataFrame, is_stated: bool) -> None:
    for index, name in enumerate(map(str, found)):
        look = style.look(index if quantity.stated else (6, 2)[index])
        if found[name].notna().any():
            (dots,) = panel.plot(found[name], found.index, look.marker, color=look.colour)
            dots.set(label=name, markersize=5.5 - 2 * index)
        if is_stated and name in quantity.stated:
            stated = panel.axvline(
                quantity.stated[name], color=look.colour, linewidth=0.8, zorder=1
            )
            stated.set(linestyle=look.line, label=f"{paper.LABEL}, {name}")
    if not quantity.stated:
        panel.axvline(1, color=style.GREY, linewidth=0.5, zorder=1)
    panel.set_xlabel(quantity.unit)
    panel.locator_params(axis="x", nbins=5, integer=quantity.derive is saturation)


def has_paper_work(rows: pd.DataFrame) -> bool:
    timed = select(rows, part="time")
    return paper.has_setting(timed) and origin.values(timed, "workers")[-1] == paper.LARGEST


def note(rows: pd.DataFrame) -> str:
    known = " Upright lines in (a) to (c) are the paper's values." if has_paper_work(rows) else ""
    return (
        "The main timings under each duplex, way of sending and pace, which is the time for a "
        "batch. The other sweeps have half duplex, serial sends and 1.1 s (shaded), of which the "
        f"duplex and the pace are fitted to the paper.{known} Each panel but (c) shows the largest "
        "cluster that was run for it. A row of (c) is empty if BUC never stops rising. "
        f"{caption.conditions(rows)}"
    )


FIGURE = SweepFigure(draw, NEEDS, note, apart=("dispatch", "topology"))
