"""Section 6.1: where a batch's time goes."""

from functools import partial
from statistics import median

import pandas as pd
from pages import listed

from claims.assumptions import TIME
from claims.claim import Claim, Finding, NotMeasured, Topic, finding
from claims.points import METHODS, SIZES, at, covering, ends, paired, span
from eddl.figures.curves import curve
from eddl.studies.figures.derived import with_batch_seconds
from eddl.studies.figures.paper import FAST_MBPS, LARGEST, SLOW_MBPS, SYNC_SHARES

BANDWIDTHS = (SLOW_MBPS, FAST_MBPS)


def compute_is_constant(rows: pd.DataFrame) -> Finding:
    curves = [
        curve(rows, "compute_seconds", method=method, mbps=mbps)
        for method in METHODS
        for mbps in BANDWIDTHS
    ]
    if not all(curves):
        raise NotMeasured
    seconds = [point.mean for points in curves for point in points.values()]
    checks = [abs(one / median(seconds) - 1) <= 0.1 for one in seconds]
    return finding(checks, f"{span(seconds)} s over {len(seconds)} settings")


def async_is_quicker(rows: pd.DataFrame) -> Finding:
    rows = with_batch_seconds(rows)
    checks, texts = [], []
    for mbps in BANDWIDTHS:
        times = (curve(rows, "batch_seconds", method=method, mbps=mbps) for method in METHODS)
        pairs = covering(paired(*times, above=1), *SIZES)
        misses = [size for size, (sync, other) in pairs.items() if not sync.exceeds(other)]
        ratios = span(other.mean / sync.mean for sync, other in pairs.values())
        checks += [size not in misses for size in pairs]
        but = f", and no quicker with {listed([*map(str, misses)])} workers" if misses else ""
        texts.append(f"{mbps} Mbps: {ratios} of sync's time{but}")
    return finding(checks, "; ".join(texts))


def growth_is_proportional(rows: pd.DataFrame) -> Finding:
    rows = with_batch_seconds(rows)
    checks, texts = [], []
    for method in METHODS:
        sync, batch = (
            curve(rows, y, method=method, mbps=SLOW_MBPS) for y in ("sync_seconds", "batch_seconds")
        )
        growths = [at(times, 16).mean / at(times, 8).mean for times in (sync, batch)]
        checks.append(abs(growths[1] / 2 - 1) <= 0.25)
        texts.append(f"{method}: batch time ×{growths[1]:.2f}, sync time ×{growths[0]:.2f}")
    return finding(checks, "; ".join(texts))


def slow_links_cost(rows: pd.DataFrame) -> Finding:
    rows = with_batch_seconds(rows)
    checks, texts = [], []
    for method in METHODS:
        times = (curve(rows, "batch_seconds", method=method, mbps=mbps) for mbps in BANDWIDTHS)
        pairs = covering(paired(*times), *SIZES)
        ratios = {size: slow.mean / fast.mean for size, (slow, fast) in pairs.items()}
        few, many = ends(ratios)
        checks.append(all(ratios[n] >= 1.1 and a.exceeds(b) for n, (a, b) in pairs.items()))
        checks.append(ratios[many] >= 1.1 * ratios[few])
        texts.append(f"{method}: ×{ratios[few]:.2f} with {few}, ×{ratios[many]:.2f} with {many}")
    return finding(checks, "; ".join(texts))


def sync_shares(mbps: int, rows: pd.DataFrame) -> Finding:
    rows = with_batch_seconds(rows)
    ours = {
        method: at(curve(rows, "sync_share", method=method, mbps=mbps), LARGEST).mean
        for method in METHODS
    }
    checks = [abs(ours[method] - paper) <= 0.05 for method, paper in SYNC_SHARES[mbps].items()]
    return finding(checks, by_method(ours))


def by_method(shares: dict[str, float]) -> str:
    return ", ".join(f"{share:.2f} under {method}" for method, share in shares.items())


def share_claim(mbps: int, why: str = "") -> Claim:
    return Claim(
        title=f"Sync time's share at {mbps} Mbps",
        statement="With 16 workers, exchanging parameters takes a given share of a batch's time.",
        paper=f"{by_method(SYNC_SHARES[mbps])}.",
        criterion="Each share is within 0.05 of the paper's.",
        table="batch_time",
        judge=partial(sync_shares, mbps),
        why=why,
        by_construction="The pace and half duplex were fitted to these shares.",
        variation=TIME,
    )


TOPIC = Topic(
    section="6.1",
    title="the time of a batch",
    claims=(
        Claim(
            title="Compute time is constant",
            statement="Neither the update method nor the bandwidth changes how long a worker "
            "computes on a batch.",
            paper="Figure 6.",
            criterion="Every setting's compute time is within 10% of their median.",
            table="batch_time",
            judge=compute_is_constant,
            by_construction="An emulated device sleeps until its batch has taken the set time.",
        ),
        Claim(
            title="A batch is quicker under async",
            statement="An async worker waits for no other, so its batches take less time.",
            paper="Figure 6.",
            criterion="Async beats sync at each size from 2 workers, at 100 and at 1000 Mbps.",
            table="batch_time",
            judge=async_is_quicker,
            why="Equal workers that start together can stay in step, and async then behaves like "
            "sync. The two also tie where a sync round just fills the link, as async does.",
            variation=TIME,
        ),
        Claim(
            title="Past saturation, time grows with the workers",
            statement="Once the leader's link is full, sync time and batch time are proportional "
            "to the number of workers.",
            paper="Figure 6.",
            criterion="At 100 Mbps, 16 workers have twice the batch time of 8 to within 25%, under "
            "each method. Sync time is that less a constant, so it grows somewhat faster.",
            table="batch_time",
            judge=growth_is_proportional,
            by_construction="Each batch needs two transfers over a link of a fixed rate.",
            variation=TIME,
        ),
        Claim(
            title="Slow links cost most in large clusters",
            statement="A batch takes clearly longer at 100 Mbps than at 1000, and the more so with "
            "more workers.",
            paper="Figure 6.",
            criterion="Under each method: at least 10% longer at every size, and a factor at the "
            "largest size that is at least 10% above the factor at the smallest.",
            table="batch_time",
            judge=slow_links_cost,
            by_construction="The same bytes take ten times as long, and all workers share a link.",
            variation=TIME,
        ),
        share_claim(SLOW_MBPS),
        share_claim(
            FAST_MBPS,
            why="Sync's share is too low. The fit assumed that no transfer overlaps with "
            "computing, but with serial sends the first workers compute while the last ones are "
            "served.",
        ),
    ),
)
