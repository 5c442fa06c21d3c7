"""Section 6.3: the time of a whole training."""

import pandas as pd

from claims.claim import Claim, Finding, NotMeasured, Topic, finding
from claims.points import FAST_MBPS, METHODS, OTHER_WORK, SLOW_MBPS, at, by_size, ends, span, tally
from eddl.figures.curves import Curve, Point, curve, final
from eddl.studies.figures.derived import inflection_size, time_ratios


def seconds(rows: pd.DataFrame, method: str, mbps: int = SLOW_MBPS) -> Curve:
    return curve(final(rows), "train_seconds", method=method, mbps=mbps)


def ratios(rows: pd.DataFrame, mbps: int = SLOW_MBPS) -> Curve:
    return curve(time_ratios(rows), "ratio", mbps=mbps)


def workers_help(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for mbps in (SLOW_MBPS, FAST_MBPS):
        for method in METHODS:
            times = seconds(rows, method, mbps)
            sizes = [size for size in times if mbps == FAST_MBPS or size <= 4]
            if len(sizes) < 2:
                continue
            for size in sizes:
                if doubled := [larger for larger in sizes if larger >= 2 * size]:
                    checks.append(times[size].exceeds(times[doubled[0]]))
            few, many = ends(sizes)
            speedup = times[few].mean / times[many].mean
            texts.append(f"{method}, {mbps} Mbps, {few} to {many} workers: {speedup:.1f}× faster")
    return finding(checks, "; ".join(texts))


def no_gain_past_six(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for method in METHODS:
        times = seconds(rows, method)
        base, _ = ends(size for size in times if size >= 6)
        larger = [point for size, point in times.items() if size > base]
        checks += [not times[base].exceeds(point) for point in larger]
        relative = span(point.mean / times[base].mean for point in larger)
        texts.append(f"{method}: {relative} of the time with {base} workers")
    return finding(checks, "; ".join(texts))


def sixteen_are_slower(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for method in METHODS:
        times = seconds(rows, method)
        sixteen = at(times, 16)
        ends(size for size in times if size <= 16)
        best = min((size for size in times if size < 16), key=lambda size: times[size].mean)
        checks.append(sixteen.exceeds(times[best]))
        texts.append(
            f"{method}: {sixteen.mean:.0f} s with 16, {times[best].mean:.0f} s with {best}"
        )
    return finding(checks, "; ".join(texts))


def sync_finishes_first(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for mbps in (SLOW_MBPS, FAST_MBPS):
        if points := ratios(rows, mbps).values():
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
    points = {size: point for size, point in ratios(rows).items() if size >= 4}
    four, (_, many) = at(points, 4), ends(points)
    checks = [point.exceeds(four) for size, point in points.items() if size > 4]
    if len(points) > 2:
        checks.append(points[many].exceeds(points[list(points)[1]]))
    return finding(checks, by_size({size: point.mean for size, point in points.items()}))


def inflection_comes_late(rows: pd.DataFrame) -> Finding:
    points = ratios(rows)
    if max(points, default=0) <= 6:
        raise NotMeasured
    size = inflection_size(points)
    ours = f"at {size} workers" if size else f"none up to {max(points)} workers"
    return finding([size is None or size > 6], ours)


TOPIC = Topic(
    section="6.3",
    title="training time",
    introduction="The ratio is async-30's training time over sync-20's. It compares equally good "
    "models only as far as the first claim of section 6.2 holds.",
    claims=(
        Claim(
            title="Workers help until the link is full",
            statement="A larger cluster trains faster while the leader has bandwidth to spare.",
            paper="Figures 8 and 9.",
            criterion="Each doubling of the workers saves time under each method: throughout at "
            "1000 Mbps, and up to 4 workers at 100 Mbps.",
            table="sync_async",
            judge=workers_help,
            also=OTHER_WORK,
        ),
        Claim(
            title="No gain past 6 workers at 100 Mbps",
            statement="On slow links, workers beyond the sixth save no time.",
            paper="Figure 9: 6 workers.",
            criterion="Under each method, no larger cluster beats 6 workers, or the next size run.",
            table="sync_async",
            judge=no_gain_past_six,
            also=OTHER_WORK,
        ),
        Claim(
            title="16 workers are slower than fewer",
            statement="On slow links, too many workers lengthen the training.",
            paper="Figure 9, with no number in the text.",
            criterion="Under each method at 100 Mbps, the best smaller cluster beats 16 workers.",
            table="sync_async",
            judge=sixteen_are_slower,
            also=OTHER_WORK,
            why="Under async a full link carries the same bytes whatever the size, and neither "
            "the simulator nor the testbed loses throughput to crowding, as a real switch or "
            "board may. The testbed's small gap is within the error of extrapolating. Sync does "
            "slow down, once its uploads collide with its downloads.",
        ),
        Claim(
            title="Sync-20 finishes before async-30",
            statement="Sync is the better use of time, because async's extra epochs cost more than "
            "its quicker batches save.",
            paper="Figures 8 and 9: in most cases.",
            criterion="At each bandwidth, sync-20 beats async-30 at more than half of the sizes.",
            table="sync_async",
            judge=sync_finishes_first,
            also=OTHER_WORK,
        ),
        Claim(
            title="The time ratio falls up to 4 workers",
            statement="At 100 Mbps, async catches up with sync while the cluster is unsaturated.",
            paper="Figure 10: towards 1, from 1 worker to 4.",
            criterion="With 4 workers the ratio is lower than with 1, and nearer to 1.",
            table="sync_async",
            judge=ratio_falls,
            also=OTHER_WORK,
        ),
        Claim(
            title="The time ratio rises past 4 workers",
            statement="At 100 Mbps, async falls behind again once the cluster is saturated.",
            paper="Figure 10: rising from 4 workers on.",
            criterion="Each larger size has a higher ratio than 4 workers, and the largest has a "
            "higher one than the first size above 4.",
            table="sync_async",
            judge=ratio_rises,
            also=OTHER_WORK,
            why="It rises to 6 workers. There both methods fill the link, so the ratio is near "
            "its ceiling, the 1.5 of their epochs. Beyond that it saws, as sync's rounds fit more "
            "or less evenly into an epoch of 52 batches.",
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
            also=OTHER_WORK,
        ),
    ),
)
