"""Section 6.2: accuracy under sync and async."""

import pandas as pd

from claims.claim import Claim, Finding, Topic, finding
from claims.points import METHODS, OTHER_WORK, at, by_size, ends, paired, span, stages, tally
from eddl.figures.curves import Curve, curve
from eddl.studies.figures.derived import scored


def accuracy(rows: pd.DataFrame, method: str, epochs: int) -> Curve:
    return curve(scored(rows), "accuracy", method=method, epochs=epochs)


def async_needs_longer(rows: pd.DataFrame) -> Finding:
    _, middle, last = stages(rows)
    target = accuracy(rows, "sync", middle)
    early = paired(target, accuracy(rows, "async", middle), above=1)
    late = paired(target, accuracy(rows, "async", last), above=1)
    behind = [sync.outscores(other) for sync, other in early.values()]
    gaps = {size: 100 * (other.mean - sync.mean) for size, (sync, other) in late.items()}
    return finding(
        behind + [abs(gap) <= 1 for gap in gaps.values()],
        f"behind after {middle} epochs at {tally(behind)} sizes; "
        f"async-{last} less sync-{middle}, in points: {by_size(gaps, '+.1f')}",
    )


def sync_scores_higher(rows: pd.DataFrame) -> Finding:
    pairs = [
        pair
        for epochs in stages(rows)
        for pair in paired(*(accuracy(rows, name, epochs) for name in METHODS), above=1).values()
    ]
    checks = [sync.outscores(other) for sync, other in pairs]
    leads = span((100 * (sync.mean - other.mean) for sync, other in pairs), "+.1f")
    return finding(checks, f"ahead in {tally(checks)} settings; sync less async is {leads} points")


def sync_leads_large_clusters(rows: pd.DataFrame) -> Finding:
    last = stages(rows)[-1]
    pairs = paired(*(accuracy(rows, method, last) for method in METHODS), above=8)
    leads = {size: 100 * (sync.mean - other.mean) for size, (sync, other) in pairs.items()}
    checks = [sync.outscores(other) and leads[size] >= 1 for size, (sync, other) in pairs.items()]
    return finding(checks, f"sync less async, in points: {by_size(leads, '+.1f')}")


def size_costs_accuracy(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for method in METHODS:
        losses = []
        for epochs in stages(rows):
            points = accuracy(rows, method, epochs)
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
        ends(pairs)
        early, late = (
            sorted(stage, key=lambda point: point.mean)
            for stage in zip(*pairs.values(), strict=True)
        )
        wide, narrow = (100 * (stage[-1].mean - stage[0].mean) for stage in (early, late))
        checks.append(early[-1].outscores(early[0]) and narrow <= wide / 2)
        texts.append(f"{method}: {wide:.1f} points after {first} epochs, {narrow:.1f} after {last}")
    return finding(checks, "; ".join(texts))


def async_after_twenty(rows: pd.DataFrame) -> Finding:
    four, sixteen = (at(accuracy(rows, "async", 20), size).mean for size in (4, 16))
    checks = [abs(four - 0.95) <= 0.02, abs(sixteen - 0.88) <= 0.02]
    return finding(checks, f"{four:.1%} with 4 workers, {sixteen:.1%} with 16")


TOPIC = Topic(
    section="6.2",
    title="accuracy",
    introduction='"Sync-20" is a model after 20 epochs of sync updates. A table with other epoch '
    "counts in the ratio 1:2:3 is judged as if they were 10, 20 and 30. One worker is left out of "
    "comparisons between the methods' accuracies, since it has no one to be out of step with.",
    claims=(
        Claim(
            title="Async needs more epochs",
            statement="Async takes about 30 epochs to reach what sync reaches in 20.",
            paper="Figure 7: the two curves nearly coincide.",
            criterion="At each size: sync-20 beats async-20, and async-30 is within 1 point of "
            "sync-20.",
            table="sync_async",
            judge=async_needs_longer,
            also=OTHER_WORK,
            why="The small clusters have converged on the synthetic set within 20 epochs under "
            "either method, which leaves sync no lead there.",
        ),
        Claim(
            title="Sync is more accurate at equal epochs",
            statement="Given the same epochs and workers, sync's model scores higher than async's.",
            paper="Figure 7, with no number in the text.",
            criterion="Sync beats async at each size, after 10, 20 and 30 epochs.",
            table="sync_async",
            judge=sync_scores_higher,
            also=OTHER_WORK,
            why="Sync leads wherever the model is still learning. The exceptions are small "
            "clusters that have converged.",
        ),
        Claim(
            title="Sync's lead is clear above 8 workers",
            statement="In large clusters, sync is still well ahead after 30 epochs.",
            paper="Figure 7, with no number in the text.",
            criterion="Sync-30 beats async-30 by at least 1 point at each size above 8.",
            table="sync_async",
            judge=sync_leads_large_clusters,
            also=OTHER_WORK,
            why="Sync leads at each of these sizes. But async has nearly converged on the "
            "synthetic set by then, so the lead is around our threshold.",
        ),
        Claim(
            title="More workers, less accuracy",
            statement="After a fixed number of epochs, a larger cluster has the worse model.",
            paper="Figure 7.",
            criterion="The smallest cluster beats the largest, for each method and epoch count.",
            table="sync_async",
            judge=size_costs_accuracy,
            also=OTHER_WORK,
            why="One worker converges within 10 epochs and then wanders. After 30, its spread "
            "over seeds hides its lead over a large sync cluster.",
        ),
        Claim(
            title="Longer training evens out cluster sizes",
            statement="The cluster's size matters far less to accuracy after many epochs.",
            paper="Figure 7, with no number in the text.",
            criterion="For each method, the range over sizes is more than noise after 10 epochs, "
            "and at most half as wide after 30.",
            table="sync_async",
            judge=epochs_narrow_the_range,
            also=OTHER_WORK,
        ),
        Claim(
            title="Async's accuracy after 20 epochs",
            statement="Going from 4 workers to 16 costs async-20 about 7 points.",
            paper="95% with 4 workers, 88% with 16.",
            criterion="Each accuracy is within 2 points of the paper's.",
            table="sync_async",
            judge=async_after_twenty,
            why="The loss is there, but both accuracies are higher than the paper's. They depend "
            "on the data, and ours is synthetic and was not fitted to these numbers.",
        ),
    ),
)
