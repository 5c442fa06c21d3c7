"""Section 6.2: accuracy under sync and async."""

import pandas as pd

from claims.claim import Claim, Finding, Topic, finding
from claims.points import (
    METHODS,
    REAL_DATA,
    SIZES,
    at,
    by_size,
    covering,
    ends,
    paired,
    span,
    stages,
    tally,
)
from eddl.figures.curves import Curve, Point, curve
from eddl.studies.figures.derived import scored
from eddl.studies.figures.paper import ASYNC_20_PERCENT
from eddl.studies.figures.sync_async import main_study


def accuracy(rows: pd.DataFrame, method: str, epochs: int) -> Curve:
    return curve(scored(main_study(rows)), "accuracy", method=method, epochs=epochs)


def async_needs_longer(rows: pd.DataFrame) -> Finding:
    _, middle, last = stages(rows)
    target = accuracy(rows, "sync", middle)
    early = covering(paired(target, accuracy(rows, "async", middle), above=1), *SIZES)
    late = covering(paired(target, accuracy(rows, "async", last), above=1), *early)
    behind = {size: sync.outscores(other) for size, (sync, other) in early.items()}
    gaps = {size: 100 * (other.mean - sync.mean) for size, (sync, other) in late.items()}
    return finding(
        [is_behind and abs(gaps[size]) <= 1 for size, is_behind in behind.items()],
        f"behind after {middle} epochs at {tally([*behind.values()])} sizes; "
        f"async-{last} less sync-{middle} is {span(gaps.values(), '+z.1f')} points",
    )


def sync_and_async(rows: pd.DataFrame, epochs: int) -> dict[int, tuple[Point, Point]]:
    return covering(paired(*(accuracy(rows, name, epochs) for name in METHODS), above=1), *SIZES)


def sync_scores_higher(rows: pd.DataFrame) -> Finding:
    pairs = [pair for epochs in stages(rows) for pair in sync_and_async(rows, epochs).values()]
    checks = [sync.outscores(other) for sync, other in pairs]
    leads = span((100 * (sync.mean - other.mean) for sync, other in pairs), "+z.1f")
    return finding(checks, f"ahead in {tally(checks)} settings; sync less async is {leads} points")


def sync_leads_large_clusters(rows: pd.DataFrame) -> Finding:
    last = stages(rows)[-1]
    pairs = covering(paired(*(accuracy(rows, method, last) for method in METHODS), above=8), 16)
    leads = {size: 100 * (sync.mean - other.mean) for size, (sync, other) in pairs.items()}
    checks = [sync.outscores(other) and leads[size] >= 1 for size, (sync, other) in pairs.items()]
    return finding(checks, f"sync less async, in points: {by_size(leads, '+z.1f')}")


def size_costs_accuracy(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for method in METHODS:
        losses = []
        for epochs in stages(rows):
            points = covering(accuracy(rows, method, epochs), 1, 16)
            few, many = ends(points)
            checks.append(points[few].outscores(points[many]))
            losses.append(f"{100 * (points[few].mean - points[many].mean):.1f}")
        texts.append(f"{method} loses {', '.join(losses)} points from {few} to {many} workers")
    return finding(checks, f"after {', '.join(map(str, stages(rows)))} epochs: {'; '.join(texts)}")


def epochs_narrow_the_range(rows: pd.DataFrame) -> Finding:
    first, _, last = stages(rows)
    checks, texts = [], []
    for method in METHODS:
        pairs = paired(accuracy(rows, method, first), accuracy(rows, method, last))
        covering(pairs, 1, *SIZES)
        early, late = (
            sorted(stage, key=lambda point: point.mean)
            for stage in zip(*pairs.values(), strict=True)
        )
        wide, narrow = (100 * (stage[-1].mean - stage[0].mean) for stage in (early, late))
        checks.append(early[-1].outscores(early[0]) and narrow <= wide / 2)
        texts.append(f"{method}: {wide:.1f} points after {first} epochs, {narrow:.1f} after {last}")
    return finding(checks, "; ".join(texts))


def async_after_twenty(rows: pd.DataFrame) -> Finding:
    ours = {size: at(accuracy(rows, "async", 20), size).mean for size in ASYNC_20_PERCENT}
    is_near = all(abs(100 * ours[size] - paper) <= 2 for size, paper in ASYNC_20_PERCENT.items())
    return finding([is_near], ", ".join(f"{ours[size]:.1%} with {size} workers" for size in ours))


TOPIC = Topic(
    section="6.2",
    title="accuracy",
    introduction='"Sync-20" is a model after 20 epochs of sync updates. Each claim is judged on '
    "the synthetic apps and on two real sets: LeNet on MNIST, and PerNet on NATICUSdroid, a public "
    "table of apps' permissions. Those train for fewer epochs, in the same ratio of 1:2:3. One "
    "worker is left out when the methods are compared.\n\n"
    "Async's rule halves each step and sync's does not, so a lead for sync here may come from the "
    "step size alone. Section 6.3 has the control for that.",
    figures=("sync_async.figure7",),
    claims=(
        Claim(
            title="Async needs more epochs",
            statement="Async takes about 30 epochs to reach what sync reaches in 20.",
            paper="Figure 7: the two curves nearly coincide.",
            criterion="At each size: sync-20 beats async-20, and async-30 is within 1 point of "
            "sync-20.",
            table="sync_async",
            judge=async_needs_longer,
            also=REAL_DATA,
            why="Where both methods have converged by the middle stage, sync has no lead for async "
            "to make up.",
        ),
        Claim(
            title="Sync is more accurate at equal epochs",
            statement="Given the same epochs and workers, sync's model scores higher than async's.",
            paper="Figure 7.",
            criterion="Sync beats async at each size, after 10, 20 and 30 epochs.",
            table="sync_async",
            judge=sync_scores_higher,
            also=REAL_DATA,
            why="Sync's lead shrinks into the noise as the models converge, which they do sooner "
            "in small clusters and on the real sets.",
        ),
        Claim(
            title="Sync's lead is clear above 8 workers",
            statement="In large clusters, sync is still well ahead after 30 epochs.",
            paper="Figure 7.",
            criterion="Sync-30 beats async-30 by at least 1 point at each size above 8.",
            table="sync_async",
            judge=sync_leads_large_clusters,
            also=REAL_DATA,
            why="By the last stage async has nearly caught up, above all on the real sets.",
        ),
        Claim(
            title="More workers, less accuracy",
            statement="After a fixed number of epochs, a larger cluster has the worse model.",
            paper="Figure 7.",
            criterion="The smallest cluster beats the largest, for each method and epoch count.",
            table="sync_async",
            judge=size_costs_accuracy,
            also=REAL_DATA,
            why="One worker converges early and then wanders, so by the last stage its spread over "
            "seeds can hide its lead.",
        ),
        Claim(
            title="Longer training evens out cluster sizes",
            statement="The cluster's size matters far less to accuracy after many epochs.",
            paper="Figure 7.",
            criterion="For each method, the range over sizes is more than noise after 10 epochs, "
            "and at most half as wide after 30.",
            table="sync_async",
            judge=epochs_narrow_the_range,
            also=REAL_DATA,
            why="The range narrows, but not always by half.",
        ),
        Claim(
            title="Async's accuracy after 20 epochs",
            statement="Going from 4 workers to 16 costs async-20 about 7 points.",
            paper="95% with 4 workers, 88% with 16.",
            criterion="Both accuracies are within 2 points of the paper's.",
            table="sync_async",
            judge=async_after_twenty,
            why="Accuracies depend on the data. Ours is synthetic, and was not fitted to these.",
        ),
    ),
)
