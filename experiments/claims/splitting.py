"""Section 6.5: leader role splitting."""

import pandas as pd

from claims.assumptions import SPLITTING
from claims.claim import Claim, Finding, Topic, finding
from claims.points import SIZES, by_size, covering, ends, paired
from eddl.figures.curves import Point, curve, final, select
from eddl.studies.figures.derived import with_layout
from eddl.studies.figures.paper import SLOW_MBPS


def flat_and_split(rows: pd.DataFrame, y: str) -> dict[int, tuple[Point, Point]]:
    rows = with_layout(select(final(rows), mbps=SLOW_MBPS))
    flat, split = curve(rows, y, layout="flat", method="async"), curve(rows, y, layout="fixed")
    return covering(paired(flat, split), *SIZES)


def accuracy_is_kept(rows: pd.DataFrame) -> Finding:
    pairs = flat_and_split(rows, "accuracy")
    gains = {size: 100 * (split.mean - flat.mean) for size, (flat, split) in pairs.items()}
    checks = [gains[n] >= -1 and not flat.outscores(split) for n, (flat, split) in pairs.items()]
    return finding(checks, f"split less flat, in points: {by_size(gains, '+z.1f')}")


def time_is_saved(rows: pd.DataFrame) -> Finding:
    pairs = flat_and_split(rows, "train_seconds")
    shares = {size: split.mean / flat.mean for size, (flat, split) in pairs.items()}
    checks = [flat.exceeds(split) and shares[n] <= 0.8 for n, (flat, split) in pairs.items()]
    return finding(checks, f"split over flat: {by_size(shares)}")


def saving_grows(rows: pd.DataFrame) -> Finding:
    pairs = flat_and_split(rows, "train_seconds")
    speedups = {size: flat.mean / split.mean for size, (flat, split) in pairs.items()}
    few, many = ends(speedups)
    flat, split = pairs[many]
    grows = flat.exceeds(split) and speedups[many] >= 1.1 * speedups[few]
    return finding([grows], f"speed-up: {by_size(speedups)}")


TOPIC = Topic(
    section="6.5",
    title="leader role splitting",
    introduction="Flat async is compared with fixed two-level topologies at 100 Mbps.",
    claims=(
        Claim(
            title="Splitting keeps the accuracy",
            statement="A split cluster's model is as good as a flat one's, or a little better.",
            paper="Figure 12 (a).",
            criterion="At each size, the flat cluster does not beat the split one, and is at most "
            "1 point above it.",
            table="lrs",
            judge=accuracy_is_kept,
            why="A group's batches make one update, so a split cluster takes fewer steps.",
        ),
        Claim(
            title="Splitting saves much time",
            statement="Sub-leaders shorten the training considerably.",
            paper="Figure 12 (b), for `1-2-4`, `1-2-8`, `1-3-12` and `1-4-16`.",
            criterion="At each size, the split cluster beats the flat one by at least 20%.",
            table="lrs",
            judge=time_is_saved,
            why="Four workers only just fill the leader's link, so `1-2-4` has no queue to "
            "relieve, and its second hop lengthens each batch.",
            variation=SPLITTING,
        ),
        Claim(
            title="The saving grows with saturation",
            statement="The further a cluster is past saturation, the more splitting gains.",
            paper="Figure 12 (b).",
            criterion="Splitting wins at the largest size, with a speed-up at least 10% above that "
            "at the smallest.",
            table="lrs",
            judge=saving_grows,
            by_construction="A saturated flat cluster takes the same time at any size, while the "
            "larger topologies send fewer models over the leader's link for each batch.",
            variation=SPLITTING,
        ),
    ),
)
