"""Section 6.4: finding the saturation size from BUC."""

import pandas as pd

from claims.assumptions import TIME
from claims.claim import Claim, Finding, Topic, finding
from claims.points import METHODS, SIZES, covering
from claims.training_time import seconds
from eddl.figures.curves import curve, select
from eddl.studies.figures.derived import saturation_size
from eddl.studies.figures.paper import FAST_MBPS, SATURATION, SLOW_MBPS


def buc_keeps_rising(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for method in METHODS:
        buc = covering(curve(rows, "buc", method=method, mbps=FAST_MBPS), 1, *SIZES)
        size = saturation_size(buc)
        checks.append(size is None)
        texts.append(
            f"{method}: from {buc[1].mean:.0f} with 1 worker to {buc[16].mean:.0f} with 16, "
            + (f"with a peak at {size}" if size else "rising at each step")
        )
    return finding(checks, "; ".join(texts))


def buc_peaks(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for method, paper in SATURATION.items():
        buc = curve(rows, "buc", method=method, mbps=SLOW_MBPS)
        covering(buc, paper - 1, paper, 8)
        size = saturation_size(buc)
        checks.append(size == paper)
        texts.append(f"{method}: {size or 'no peak'}")
    return finding(checks, "; ".join(texts))


def time_levels_off(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for method, paper in SATURATION.items():
        times = seconds(rows, method)
        covering(times, paper - 1, paper, 16)
        best = min(times.values(), key=lambda point: point.mean)
        size = next(size for size, point in times.items() if not point.exceeds(best))
        checks.append(size == paper)
        texts.append(f"{method}: {size}")
    return finding(checks, "; ".join(texts))


def why_earlier_peak(rows: pd.DataFrame) -> str:
    alone = select(rows, method="sync", mbps=SLOW_MBPS, workers=1)
    size = 2 * alone["compute_seconds"].mean() / alone["sync_seconds"].mean() + 1
    return (
        "With compute time c and transfer time w, a sync round fills the link from c/w+1 workers. "
        f"At the fitted pace that is {size:.1f}, and BUC is highest just before."
    )


FITTED = "The pace and half duplex were chosen with these sizes in view, and they set them."
TOPIC = Topic(
    section="6.4",
    title="the saturation size",
    introduction="BUC, the bandwidth usage coefficient, is the number of workers over a batch's "
    "sync time.",
    shown=("buc",),
    claims=(
        Claim(
            title="BUC keeps rising at 1000 Mbps",
            statement="On fast links each added worker raises BUC, so no saturation is signalled.",
            paper="Figure 11 (a): rising under both methods.",
            criterion="Under each method, BUC at each size is above BUC at the size before.",
            table="buc",
            judge=buc_keeps_rising,
            by_construction="With transfer time w, BUC on an idle link is about n/(2w) under "
            "async, and n/((n+1)w) under sync. Both rise with n.",
            why="Sync's curve is almost flat long before the link is full, so noise can make it "
            "dip. The paper's rule then reports saturation falsely.",
            variation=TIME,
        ),
        Claim(
            title="BUC peaks at 6 and 4 workers at 100 Mbps",
            statement="On slow links BUC stops rising at the saturation size.",
            paper="6 workers under sync, 4 under async.",
            criterion="Under each method, the first size after which BUC does not rise is the "
            "paper's.",
            table="buc",
            judge=buc_peaks,
            by_construction=FITTED,
            why=why_earlier_peak,
            variation=TIME,
        ),
        Claim(
            title="Training time levels off at those sizes",
            statement="The sizes that BUC points to are where more workers stop saving time.",
            paper="Figure 9: 6 workers under sync, 4 under async.",
            criterion="Under each method at 100 Mbps, the smallest size that the fastest does not "
            "beat is the paper's.",
            table="sync_async",
            judge=time_levels_off,
            by_construction=FITTED,
            why="The last worker before saturation gains only a few percent, so a small delay "
            "moves the turn by one size.",
            variation=TIME,
        ),
    ),
)
