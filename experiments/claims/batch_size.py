"""Section 6.7: the batch size."""

from itertools import pairwise

import pandas as pd

from claims.claim import Claim, Finding, Topic, finding
from claims.points import SLOW_MBPS, at, by_size, ends, span, tally
from eddl.figures import origin
from eddl.figures.curves import Curve, curve, final, select

DEFAULT = 128


def by_workers(rows: pd.DataFrame, y: str) -> dict[int, Curve]:
    """`y` against the batch size, for each cluster that ran more than one."""
    rows = select(final(rows), method="async", mbps=SLOW_MBPS)
    curves = {
        int(n): curve(rows, y, "batch_size", workers=n) for n in origin.values(rows, "workers")
    }
    return {workers: points for workers, points in curves.items() if len(points) > 1}


def larger_is_faster(rows: pd.DataFrame) -> Finding:
    curves = by_workers(rows, "train_seconds").values()
    steps = [step for times in curves for step in pairwise(times.values())]
    checks = [small.exceeds(large) for small, large in steps]
    shares = span(large.mean / small.mean for small, large in steps)
    return finding(checks, f"faster in {tally(checks)} steps, each to {shares} of the time")


def larger_is_worse(rows: pd.DataFrame) -> Finding:
    checks, drops = [], {}
    for workers, points in by_workers(rows, "accuracy").items():
        if workers >= 4:
            small, large = (points[size] for size in ends(points))
            drops[workers] = 100 * (small.mean - large.mean)
            checks.append(small.outscores(large) and drops[workers] >= 2)
    return finding(checks, f"points lost: {by_size(drops, '.1f')}")


def default_is_balanced(rows: pd.DataFrame) -> Finding:
    checks, losses, shares = [], {}, []
    times = by_workers(rows, "train_seconds")
    for workers, points in by_workers(rows, "accuracy").items():
        seconds = times.get(workers, {})
        smallest, _ = ends(size for size in seconds if size <= DEFAULT)
        best = max(point.mean for point in points.values())
        losses[workers] = 100 * (best - at(points, DEFAULT).mean)
        shares.append(at(seconds, DEFAULT).mean / seconds[smallest].mean)
        checks.append(losses[workers] <= 2 and seconds[smallest].exceeds(seconds[DEFAULT]))
    return finding(
        checks,
        f"points below the best: {by_size(losses, '.1f')}; "
        f"{span(shares)} of the smallest batch's time",
    )


TOPIC = Topic(
    section="6.7",
    title="batch size",
    introduction="Async at 100 Mbps.",
    claims=(
        Claim(
            title="Larger batches train faster",
            statement="A larger batch means fewer exchanges of the model, and so less time.",
            paper="Figure 14 (a), with no number in the text.",
            criterion="In each cluster, each batch size beats the next smaller one.",
            table="batch_size",
            judge=larger_is_faster,
        ),
        Claim(
            title="Large batches cost accuracy from 4 workers on",
            statement="In all but the smallest clusters, large batches give a clearly worse model.",
            paper="Figure 14 (b), with no number in the text.",
            criterion="In each cluster of 4 or more, the smallest batch beats the largest by at "
            "least 2 points.",
            table="batch_size",
            judge=larger_is_worse,
        ),
        Claim(
            title="128 is a good compromise",
            statement="The default batch size saves time and gives up little accuracy.",
            paper="Figure 14: 128 entries.",
            criterion="In each cluster, 128 is within 2 points of the best accuracy, and beats the "
            "smallest batch on time.",
            table="batch_size",
            judge=default_is_balanced,
        ),
    ),
)
