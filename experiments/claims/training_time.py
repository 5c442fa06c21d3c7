"""Section 6.3: the time of a whole training."""

from itertools import pairwise

import pandas as pd

from claims import equal_accuracy
from claims.assumptions import TIME
from claims.claim import Claim, Finding, Topic, finding
from claims.points import METHODS, SIZES, at, by_size, covering, ends, span, tally
from eddl.figures.curves import Curve, Point, curve, final
from eddl.studies.figures.derived import inflection_size, time_ratios
from eddl.studies.figures.paper import FAST_MBPS, SLOW_MBPS
from eddl.studies.figures.sync_async import main_study


def seconds(rows: pd.DataFrame, method: str, mbps: int = SLOW_MBPS) -> Curve:
    return curve(final(main_study(rows)), "train_seconds", method=method, mbps=mbps)


def ratios(rows: pd.DataFrame, mbps: int = SLOW_MBPS) -> Curve:
    return curve(time_ratios(main_study(rows)), "ratio", mbps=mbps)


def workers_help(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for mbps in (SLOW_MBPS, FAST_MBPS):
        for method in METHODS:
            times = seconds(rows, method, mbps)
            sizes = (1, 4) if mbps == SLOW_MBPS else (1, *SIZES)
            checks += [at(times, few).exceeds(at(times, many)) for few, many in pairwise(sizes)]
            speedup = times[1].mean / times[sizes[-1]].mean
            texts.append(f"{method}, {mbps} Mbps: {speedup:.1f}× as fast with {sizes[-1]}")
    return finding(checks, "; ".join(texts))


def no_gain_past_six(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for method in METHODS:
        times = covering(seconds(rows, method), *SIZES)
        base, _ = ends(size for size in times if size >= 6)
        larger = [point for size, point in times.items() if size > base]
        checks += [not times[base].exceeds(point) for point in larger]
        relative = span(point.mean / times[base].mean for point in larger)
        texts.append(f"{method}: {relative} of the time with {base} workers")
    return finding(checks, "; ".join(texts))


def sixteen_are_slower(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for method in METHODS:
        times = covering(seconds(rows, method), *SIZES)
        sixteen = times[16]
        best = min((size for size in times if size < 16), key=lambda size: times[size].mean)
        checks.append(sixteen.exceeds(times[best]))
        texts.append(
            f"{method}: {sixteen.mean:.0f} s with 16, {times[best].mean:.0f} s with {best}"
        )
    return finding(checks, "; ".join(texts))


def sync_finishes_first(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for mbps in (SLOW_MBPS, FAST_MBPS):
        points = covering(ratios(rows, mbps), *SIZES).values()
        wins = [point.exceeds(Point(1)) for point in points]
        checks.append(2 * sum(wins) > len(wins))
        spread = span(point.mean for point in points)
        texts.append(f"{mbps} Mbps: sync wins at {tally(wins)} sizes, ratio {spread}")
    return finding(checks, "; ".join(texts))


def ratio_falls(rows: pd.DataFrame) -> Finding:
    points = ratios(rows)
    one, four = at(points, 1), at(points, 4)
    nearer = one.exceeds(four) and abs(four.mean - 1) < abs(one.mean - 1)
    return finding([nearer], by_size({n: point.mean for n, point in points.items() if n <= 4}))


def ratio_rises(rows: pd.DataFrame) -> Finding:
    points = {size: point for size, point in covering(ratios(rows), *SIZES).items() if size >= 4}
    falls = any(before.exceeds(after) for before, after in pairwise(points.values()))
    rises = points[16].exceeds(points[4]) and not falls
    return finding([rises], by_size({size: point.mean for size, point in points.items()}))


def inflection_comes_late(rows: pd.DataFrame) -> Finding:
    points = covering(ratios(rows), *SIZES)
    size = inflection_size(points)
    ours = f"at {size} workers" if size else f"none up to {max(points)} workers"
    return finding([size is None or size > 6], ours)


TOPIC = Topic(
    section="6.3",
    title="training time",
    introduction="The paper compares sync-20 with async-30, and its ratio is the second's time "
    "over the first's. That assumes that they are equally accurate, so the first two claims "
    "measure the time to equal accuracy instead.",
    shown=("sync_async",),
    figures=tuple(
        f"sync_async.{name}" for name in ("to_accuracy", "figure8", "figure9", "figure10")
    ),
    claims=(
        *equal_accuracy.CLAIMS,
        Claim(
            title="Workers help until the link is full",
            statement="A larger cluster trains faster while the leader has bandwidth to spare.",
            paper="Figures 8 and 9.",
            criterion="Under each method, 4 workers beat 1. At 1000 Mbps, 8 also beat 4, and 16 "
            "beat 8.",
            table="sync_async",
            judge=workers_help,
            by_construction="Emulated workers sleep at the same time, and share out the batches.",
            variation=TIME,
        ),
        Claim(
            title="No gain past 6 workers at 100 Mbps",
            statement="On slow links, workers beyond the sixth save no time.",
            paper="Figure 9: 6 workers.",
            criterion="Under each method, no larger cluster beats 6 workers, or the next size run.",
            table="sync_async",
            judge=no_gain_past_six,
            by_construction="The fitted pace and duplex set the size at which the link is full.",
            variation=TIME,
        ),
        Claim(
            title="16 workers are slower than fewer",
            statement="On slow links, too many workers lengthen the training.",
            paper="Figure 9.",
            criterion="Under each method at 100 Mbps, the best smaller cluster beats 16 workers.",
            table="sync_async",
            judge=sixteen_are_slower,
            variation=TIME,
            not_testable="A full link carries the same bytes whatever the cluster's size. Async "
            "could slow down only if crowding cost throughput, as it may in a real switch or "
            "board, and neither the simulator nor `tc` models that.",
        ),
        Claim(
            title="Sync-20 finishes before async-30",
            statement="Sync is the better use of time, because async's extra epochs cost more than "
            "its quicker batches save.",
            paper="Figures 8 and 9: in most cases.",
            criterion="At each bandwidth, sync-20 beats async-30 at more than half of the sizes.",
            table="sync_async",
            judge=sync_finishes_first,
            by_construction="20 epochs are fewer than 30. With equal workers an epoch takes about "
            "as long under either method, so this says nothing about which is the better.",
            variation=TIME,
        ),
        Claim(
            title="The time ratio falls up to 4 workers",
            statement="At 100 Mbps, async catches up with sync while the cluster is unsaturated.",
            paper="Figure 10: towards 1, from 1 worker to 4.",
            criterion="With 4 workers the ratio is lower than with 1, and nearer to 1.",
            table="sync_async",
            judge=ratio_falls,
            by_construction="With one worker the ratio is 30/20. With more, sync waits and async "
            "does not, so it can only fall.",
            variation=TIME,
        ),
        Claim(
            title="The time ratio rises past 4 workers",
            statement="At 100 Mbps, async falls behind again once the cluster is saturated.",
            paper="Figure 10: rising from 4 workers on.",
            criterion="The ratio is higher with 16 workers than with 4, and falls at no step "
            "between them.",
            table="sync_async",
            judge=ratio_rises,
            variation=TIME,
            why="Once both methods fill the link, they move the same bytes in an epoch, so the "
            "ratio cannot pass 30/20. Below that it goes up and down, as sync's rounds divide an "
            "epoch's batches more or less evenly.",
        ),
        Claim(
            title="Saturation comes before the inflection size",
            statement="The size from which async finishes first lies beyond what a slow link can "
            "serve. The paper argues this in its design, and cites section 6.3 in support.",
            paper="Saturation at 4 to 6 workers, and no number for the inflection size.",
            criterion="At 100 Mbps, the size from which the ratio stays below 1 is above 6, or is "
            "never reached.",
            table="sync_async",
            judge=inflection_comes_late,
            by_construction="On a full link, 30 epochs of transfers take longer than 20.",
            variation=TIME,
        ),
    ),
)
