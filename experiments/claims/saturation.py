"""Section 6.4: finding the saturation size from BUC."""

from itertools import pairwise

import pandas as pd

from claims.claim import Claim, Finding, NotMeasured, Topic, finding
from claims.points import FAST_MBPS, METHODS, PAPER_SATURATION, SLOW_MBPS, ends, tally
from claims.training_time import seconds
from eddl.figures.curves import curve
from eddl.studies.figures.derived import saturation_size


def buc_keeps_rising(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for method in METHODS:
        buc = curve(rows, "buc", method=method, mbps=FAST_MBPS)
        few, many = ends(buc)
        rises = [after.exceeds(before) for before, after in pairwise(buc.values())]
        checks += rises
        texts.append(
            f"{method}: rises in {tally(rises)} steps, "
            f"from {buc[few].mean:.1f} with {few} to {buc[many].mean:.1f} with {many}"
        )
    return finding(checks, "; ".join(texts))


def buc_peaks(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for method, paper in PAPER_SATURATION.items():
        buc = curve(rows, "buc", method=method, mbps=SLOW_MBPS)
        require_around(paper, list(buc))
        size = saturation_size(buc)
        checks.append(size == paper)
        texts.append(f"{method}: {size or 'no peak'}, of sizes {', '.join(map(str, buc))}")
    return finding(checks, "; ".join(texts))


def time_levels_off(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for method, paper in PAPER_SATURATION.items():
        times = seconds(rows, method)
        require_around(paper, list(times))
        best = min(times.values(), key=lambda point: point.mean)
        size = next(size for size, point in times.items() if not point.exceeds(best))
        checks.append(size == paper)
        texts.append(f"{method}: {size}, of sizes {', '.join(map(str, times))}")
    return finding(checks, "; ".join(texts))


def require_around(size: int, grid: list[int]) -> None:
    """A turn can be placed at `size` only by a grid that has it, and sizes on either side."""
    if size not in grid[1:-1]:
        raise NotMeasured


TOPIC = Topic(
    section="6.4",
    title="the saturation size",
    introduction="BUC, the bandwidth usage coefficient, is the number of workers over a batch's "
    "sync time.",
    claims=(
        Claim(
            title="BUC keeps rising at 1000 Mbps",
            statement="On fast links each added worker raises BUC, so no saturation is signalled.",
            paper="Figure 11 (a): rising under both methods.",
            criterion="Under each method, BUC at each size beats BUC at the size before.",
            table="buc",
            judge=buc_keeps_rising,
            why="A sync round of n workers waits for n + 1 transfers, so its BUC is proportional "
            "to n/(n + 1). That flattens long before the link is full, and its rises sink into "
            "the noise. A rule that only asks whether BUC rose would then report saturation "
            "falsely. [Scaling](scaling.md) has the rule that EDDL uses.",
        ),
        Claim(
            title="BUC peaks at 6 and 4 workers at 100 Mbps",
            statement="On slow links BUC stops rising at the saturation size.",
            paper="6 workers under sync, 4 under async.",
            criterion="Under each method, the first size after which BUC does not rise is the "
            "paper's.",
            table="buc",
            judge=buc_peaks,
            why="With compute time c and transfer time w, a sync round fills the link from c/w + "
            "1 workers. At our inferred pace that is about 5.5, so BUC is highest at 5 and 6 is "
            "the first size that saturates. A board 10% slower would peak at 6.",
        ),
        Claim(
            title="Training time levels off at those sizes",
            statement="The sizes that BUC points to are where more workers stop saving time.",
            paper="Figure 9: 6 workers under sync, 4 under async.",
            criterion="Under each method at 100 Mbps, the smallest size that the fastest does not "
            "beat is the paper's.",
            table="sync_async",
            judge=time_levels_off,
            why="On the testbed, async with 4 workers is a few percent short of a full link, in "
            "part because a short run has not settled. The next size that was run there is 6.",
        ),
    ),
)
