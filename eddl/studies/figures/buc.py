"""Figure 11: BUC by cluster size, and the size at which the paper's rule sees saturation."""

import pandas as pd
from matplotlib.figure import Figure

from eddl.figures import lines, origin, style
from eddl.figures.curves import curve, select
from eddl.figures.drawing import SweepFigure
from eddl.studies.figures.derived import saturation_size

NEEDS = ("workers", "method", "mbps", "buc")


def draw(rows: pd.DataFrame) -> Figure:
    rates = origin.values(rows, "mbps")[::-1]
    figure, axes = style.panels(len(rates), height=1.8)
    for panel, mbps in zip(axes, rates, strict=True):
        for index, method in enumerate(style.methods(rows)):
            part = select(rows, mbps=mbps, method=method)
            label = f"{method}, peak: {peaks(part)}"
            lines.series(panel, part, "buc", label, style.look(index))
        lines.finish(panel, rows["workers"], "Workers", "BUC (workers/s)")
        panel.set_ylim(top=1.4 * panel.get_ylim()[1])
        panel.legend(loc="upper left")
    style.title(axes, [origin.link(mbps) for mbps in rates])
    return figure


def peaks(rows: pd.DataFrame) -> str:
    sizes = {
        source: str(saturation_size(curve(part, "buc")) or "none")
        for source, part in origin.sources(rows).items()
    }
    if len(set(sizes.values())) == 1:
        return min(sizes.values())
    return ", ".join(f"{size} ({source})" for source, size in sizes.items())


FIGURE = SweepFigure(draw, NEEDS, lines.note)
