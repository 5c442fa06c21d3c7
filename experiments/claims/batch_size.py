"""Section 6.7: the batch size."""

from itertools import pairwise

import pandas as pd

from claims.claim import Claim, Finding, Topic, finding
from claims.points import at, by_size, covering, ends, span, tally
from eddl.figures import origin
from eddl.figures.curves import Curve, curve, final, select
from eddl.studies.figures.paper import BATCH_SIZE, SLOW_MBPS


def by_workers(rows: pd.DataFrame, y: str) -> dict[int, Curve]:
    """`y` against the batch size, for each cluster that ran three or more."""
    rows = select(final(rows), method="async", mbps=SLOW_MBPS)
    curves = {
        int(n): curve(rows, y, "batch_size", workers=n) for n in origin.values(rows, "workers")
    }
    return {workers: points for workers, points in curves.items() if len(points) > 2}


def larger_is_faster(rows: pd.DataFrame) -> Finding:
    curves = by_workers(rows, "train_seconds").values()
    steps = [step for times in curves for step in pairwise(times.values())]
    checks = [small.exceeds(large) for small, large in steps]
    shares = span(large.mean / small.mean for small, large in steps)
    return finding(checks, f"faster in {tally(checks)} steps, each to {shares} of the time")


def larger_is_worse(rows: pd.DataFrame) -> Finding:
    checks, drops = [], {}
    for workers, points in covering(by_workers(rows, "accuracy"), 4, 8).items():
        if workers >= 4:
            small, large = (points[size] for size in ends(points))
            drops[workers] = 100 * (small.mean - large.mean)
            checks.append(small.outscores(large) and drops[workers] >= 2)
    return finding(checks, f"points lost: {by_size(drops, '.1f')}")


def default_is_balanced(rows: pd.DataFrame) -> Finding:
    curves = covering(by_workers(rows, "accuracy"), 4, 8).values()
    worst = {
        size: max(100 * (max(p.mean for p in own.values()) - at(own, size).mean) for own in curves)
        for size in (BATCH_SIZE // 2, BATCH_SIZE, 2 * BATCH_SIZE)
    }
    losses = ", ".join(f"{loss:.1f} with {size}" for size, loss in worst.items())
    is_largest = worst[BATCH_SIZE] <= 2 < worst[2 * BATCH_SIZE]
    return finding([is_largest], f"points below the best, in the worst cluster: {losses}")


TOPIC = Topic(
    section="6.7",
    title="batch size",
    introduction="These runs use async at 100 Mbps.",
    claims=(
        Claim(
            title="Larger batches train faster",
            statement="A larger batch means fewer exchanges of the model, and so less time.",
            paper="Figure 14 (a).",
            criterion="In each cluster, each batch size beats the next smaller one.",
            table="batch_size",
            judge=larger_is_faster,
            by_construction="An emulated device takes the same time for each sample, so a larger "
            "batch only removes transfers.",
        ),
        Claim(
            title="Large batches cost accuracy from 4 workers on",
            statement="In all but the smallest clusters, large batches give a clearly worse model.",
            paper="Figure 14 (b).",
            criterion="In each cluster of 4 or more, the smallest batch beats the largest by at "
            "least 2 points.",
            table="batch_size",
            judge=larger_is_worse,
            why="A small cluster takes enough steps to converge even with large batches.",
        ),
        Claim(
            title="128 is a good compromise",
            statement="The default batch size saves time and gives up little accuracy.",
            paper="Figure 14: 128 entries.",
            criterion="128 is within 2 points of the best accuracy in every cluster, and 256 is "
            "not.",
            table="batch_size",
            judge=default_is_balanced,
            why="Which size is the best compromise depends on the data and on the largest cluster.",
        ),
    ),
)
