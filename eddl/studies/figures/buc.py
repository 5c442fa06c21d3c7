"""Figure 11: BUC by cluster size, and the size at which the paper's rule sees saturation."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import caption, lines, origin, style
from eddl.figures.curves import curve, select
from eddl.figures.drawing import SweepFigure
from eddl.studies.figures import paper
from eddl.studies.figures.derived import saturation_size

NEEDS = ("workers", "method", "mbps", "buc")


def draw(rows: pd.DataFrame) -> Figure:
    rates = origin.values(rows, "mbps")[::-1]
    figure, axes = style.panels(len(rates), height=1.75)
    for panel, mbps in zip(axes, rates, strict=True):
        for index, method in enumerate(style.methods(rows)):
            part = select(rows, mbps=mbps, method=method)
            lines.series(panel, part, "buc", method, style.look(index))
        lines.key(panel, rows)
        lines.finish(panel, rows["workers"], "Workers", "BUC (workers/s)")
        if mbps == paper.SLOW_MBPS and paper.has_setting(rows):
            panel.set_ylim(top=1.25 * panel.get_ylim()[1])
            paper.sizes(panel, paper.SATURATION)
    style.title(axes, [origin.link(mbps) for mbps in rates])
    style.legend(figure, 3)
    return figure


def note(rows: pd.DataFrame) -> str:
    text = "The bandwidth usage coefficient (BUC), which is the workers over the sync time."
    finest = origin.finest(rows)
    peaks = [
        f"{size} workers for {method} at {origin.link(mbps)}"
        for mbps in origin.values(rows, "mbps")
        for method in style.methods(rows)
        if (size := saturation_size(curve(finest, "buc", mbps=mbps, method=method)))
    ]
    if peaks:
        kind = "simulated" if origin.simulated(finest) else "measured"
        text += f" The {kind} BUC first stops rising at {caption.joined(peaks)}."
    if paper.has_setting(rows) and paper.SLOW_MBPS in origin.values(rows, "mbps"):
        text += " Upright lines mark the sizes at which the paper finds saturation."
    return f"{text} {caption.of_series(rows, 'buc')}"


FIGURE = SweepFigure(draw, NEEDS, note)
FIGURES = {"figure11": FIGURE}
