"""The numbers that the EDDL paper states, and how a figure marks them."""

from collections.abc import Iterable, Mapping

import pandas as pd
from matplotlib.axes import Axes

from eddl.figures import origin, style

SLOW_MBPS, FAST_MBPS = 100, 1000
LARGEST = 16  # workers
SYNC_SHARES = {  # of a batch's time in the largest cluster (section 6.1)
    SLOW_MBPS: {"sync": 0.88, "async": 0.87},
    FAST_MBPS: {"sync": 0.38, "async": 0.07},
}
ASYNC_20_PERCENT = {4: 95, 16: 88}  # by workers (section 6.2)
LEAST_RATIO_SIZE = 4  # of async-30's time to sync-20's, on slow links (section 6.3)
SATURATION = {"sync": 6, "async": 4}  # on slow links (section 6.4)
OVERHEAD_PERCENT = {  # by node, workload and workers (section 6.8)
    "worker": {"cpu": {1: 27}},
    "leader": {"cpu": {1: 5, 8: 13}, "memory": {1: 19, 8: 26}, "network": {1: 10, 8: 43}},
}
CATEGORY_SIZES = {1: 1899, 2: 1651, 3: 1066, 4: 1034, 5: 835, 14: 583, 16: 534, 17: 465}
FAMILY_SIZES = {3: 1820, 4: 1301, 5: 1277, 6: 1199, 7: 648, 8: 560, 9: 546}  # Tables 1 and 2
TABLE_3 = {  # accuracy and recall, in percent
    "L1": (99.0, 97.97),
    "L2": (98.97, 97.7),
    "L3": (98.94, 97.83),
    "L4": (98.95, 97.83),
    "L5": (98.95, 97.85),
    "L6": (98.94, 97.83),
    "global1": (96.93, 93.75),
    "SL1": (99.67, 99.35),
    "SL2": (99.72, 99.45),
    "global2": (95.37, 90.89),
}
BATCH_SIZE = 128
LABEL = "Paper"


def has_work(rows: pd.DataFrame) -> bool:
    """Whether these runs train PerNet on the synthetic stand-in for the paper's apps."""
    stated = {"model": ["pernet"], "data": ["synthetic"]}
    is_changed = any(str(column).startswith(("data.", "model.")) for column in rows)
    return not is_changed and all(origin.values(rows, key) == stated[key] for key in stated)


def has_setting(rows: pd.DataFrame) -> bool:
    """Whether they also have the devices and the batch size of the paper's section 6."""
    stated = {"device": ["odroid_xu4"], "batch_size": [BATCH_SIZE], "stragglers": [0]}
    return has_work(rows) and all(origin.values(rows, key) == stated[key] for key in stated)


def stars(
    panel: Axes, xs: Iterable[float], ys: Iterable[float], label: str = LABEL, size: float = 8
) -> None:
    """Only the paper's values are black stars."""
    (marks,) = panel.plot(list(xs), list(ys), "*", color="black", label=label, zorder=4)
    marks.set(markersize=size, markeredgecolor="white", markeredgewidth=0.4)


def sizes(panel: Axes, names: Mapping[str, int]) -> None:
    """Mark one or two cluster sizes that the paper names, each with an upright line."""
    for index, (name, size) in enumerate(sorted(names.items(), key=lambda each: -each[1])):
        panel.axvline(size, color="black", linewidth=0.5, zorder=1)
        panel.annotate(
            f"Paper,\n{name}",
            (size, 1),
            (-3 if index else 3, 0),
            xycoords=panel.get_xaxis_transform(),
            textcoords="offset points",
            ha="right" if index else "left",
            va="top",
            fontsize=style.NOTE_POINTS,
        )
