"""EdgeGossip (Han et al., TPDS 2021)."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from claims.claim import Claim, Exhibit, Finding, NotMeasured, Topic, finding
from claims.points import span
from eddl.figures.curves import select

NAMES = {"all": "GoSGD", "points": "EdgeGossip", "random": "Random dropping"}
SETUPS = {
    "headline": "4 peers, 5×",
    "imbalance": "4 peers, 3×",
    "eight": "8 peers, 5×",
    "sixteen": "16 peers, 5×",
}


def part_of(rows: pd.DataFrame, part: str) -> pd.DataFrame:
    if not len(found := select(rows, part=part)):
        raise NotMeasured
    return found


def against(rows: pd.DataFrame, baseline: str) -> tuple[float, float]:
    """How many times as fast EdgeGossip is, and how many points of accuracy that costs."""
    means = rows.groupby("selection")[["train_seconds", "accuracy"]].mean().to_dict("index")
    if not {"points", baseline} <= means.keys():
        raise NotMeasured
    ours, other = means["points"], means[baseline]
    return other["train_seconds"] / ours["train_seconds"], 100 * (
        other["accuracy"] - ours["accuracy"]
    )


def is_faster(rows: pd.DataFrame) -> Finding:
    speed, cost = against(part_of(rows, "headline"), "all")
    return finding([speed >= 2.7, cost <= 0.8], f"{speed:.2f} times as fast, for {cost:.2f} points")


def beats_random(rows: pd.DataFrame) -> Finding:
    found = {
        name: against(own, "random")
        for part, name in SETUPS.items()
        if len(own := select(rows, part=part))
    }
    texts = [
        f"{name}: {-cost:+.2f} points in {1 / speed:.2f} times the time"
        for name, (speed, cost) in found.items()
    ]
    return finding([-cost > 0.2 for _, cost in found.values()], "; ".join(texts))


def holds_as_published(rows: pd.DataFrame) -> Finding:
    ranked = select(part_of(rows, "variants"), case="across classes")
    plain = select(part_of(rows, "headline"), selection="all", seed=0)
    cost = against(pd.concat([ranked, plain]), "all")[1]
    return finding([cost <= 0.8], f"{cost:.2f} points below GoSGD, with one seed")


def holds_at_scale(rows: pd.DataFrame) -> Finding:
    found = {
        SETUPS[part]: against(part_of(rows, part), "all")
        for part in ("imbalance", "eight", "sixteen")
    }
    texts = [
        f"{name}: {speed:.2f} times as fast, for {cost:.2f} points"
        for name, (speed, cost) in found.items()
    ]
    return finding(
        [speed > 1.5 and cost <= 0.8 for speed, cost in found.values()], "; ".join(texts)
    )


def points_are_cheap(rows: pd.DataFrame) -> Finding:
    own = part_of(rows, "points")
    building = own[["reducing_seconds", "dividing_seconds", "averaging_seconds"]].sum(axis=1)
    scoring, building = (each / own["epoch_seconds"] for each in (own["scoring_seconds"], building))
    text = (
        f"scoring takes {span(scoring, '.1%')} of an epoch, {scoring.mean():.1%} on average, "
        f"and building {span(building, '.0%')} of one"
    )
    return finding([scoring.mean() <= 0.045, building.max() <= 1], text)


def predicts_well(rows: pd.DataFrame) -> Finding:
    own = part_of(rows, "predictor")
    given, ahead, naive = own[["error_given_load", "error_ahead", "error_of_last_time"]].mean()
    text = (
        f"{given:.1%} given the load, over {len(own)} windows. A window ahead it is {ahead:.1%}, "
        f"and the last window's time is {naive:.1%} off"
    )
    return finding([given <= 0.043], text)


def exhibits(rows: pd.DataFrame) -> Iterator[Exhibit]:
    lines = [["Peers, slowdown", "Method", "Seconds", "Accuracy", "Seconds to 98%"]]
    for (part, setup), (selection, name) in product(SETUPS.items(), NAMES.items()):
        if len(own := select(rows, part=part)) and len(own := select(own, selection=selection)):
            seconds, accuracy = own[["train_seconds", "accuracy"]].mean()
            marks = own["seconds_to_mark"].dropna()
            missed = f" ({len(marks)} of {len(own)} seeds)" * (len(marks) < len(own))
            reached = f"{marks.mean():.0f}{missed}" if len(marks) else "not reached"
            lines.append([setup, name, f"{seconds:.0f}", f"{accuracy:.2%}", reached])
    if len(lines) > 1:
        yield Exhibit(
            "Ten simulated epochs. The first three rows are means of up to 3 seeds.", lines
        )


TOPIC = Topic(
    section="8",
    paper="EdgeGossip",
    title="balanced gossip",
    introduction="LeNet-5 on MNIST. The simulator charges each peer for building and scoring its "
    "points, at its own pace. [Gossip](gossip.md) lists where the method departs from the paper.",
    exhibits=exhibits,
    claims=(
        Claim(
            title="EdgeGossip is faster for little accuracy",
            statement="Slow peers train only part of their data, and no longer hold up the rest.",
            paper="2.70 times as fast as GoSGD for 0.78 points, as a mean over its deployments.",
            criterion="With two of four peers 5 times slower: at least 2.7 times as fast, for at "
            "most 0.8 points.",
            table="edgegossip",
            judge=is_faster,
            why="Slow peers see a fifth of their entries in each epoch.",
        ),
        Claim(
            title="The gain holds at other sizes and imbalances",
            statement="EdgeGossip accelerates larger and less unequal clusters too.",
            paper="Figures 6 and 12, with no number in the text.",
            criterion="In each, over 1.5 times as fast as GoSGD for at most 0.8 points.",
            table="edgegossip",
            judge=holds_at_scale,
            why="With more peers each takes fewer steps, so ten epochs converge less far.",
        ),
        Claim(
            title="The entries of the highest loss are the ones to keep",
            statement="Algorithm 2 ranks all points by their loss, whatever their class.",
            paper="Section 3.4, and the same 0.78 points.",
            criterion="With `method.by_class=false`, at most 0.8 points below GoSGD.",
            table="edgegossip",
            judge=holds_as_published,
            why="A slow peer's epoch then holds only what the model gets most wrong, with no "
            "regard to the balance of the classes.",
        ),
        Claim(
            title="Aggregated points beat dropping at random",
            statement="The points identify the entries that matter for accuracy.",
            paper="Section 4.2. It makes no comparison with random dropping.",
            criterion="In each setup, over 0.2 points above dropping the same share at random.",
            table="edgegossip",
            judge=beats_random,
            why="Random dropping draws anew each epoch, so it is unbiased and covers most entries "
            "in time. It also pays nothing for points.",
        ),
        Claim(
            title="Aggregated points cost little",
            statement="Building them is far shorter than training, and scoring them a small share.",
            paper="Scoring takes 3.0% of LeNet-5's training time on average.",
            criterion="Over three pipelines and three ratios, scoring averages at most 1.5 times "
            "that, and building takes less than one epoch.",
            table="edgegossip",
            judge=points_are_cheap,
            why="A forward pass is about a third of a step, so scoring costs that over the ratio.",
        ),
        Claim(
            title="The predictor is accurate under competing load",
            statement="A regression on contention predicts the time of a step.",
            paper="A mean error of 4.30%, beside WordCount and Sort.",
            criterion="At most 4.3%, given the contention measured in the same half second.",
            table="edgegossip",
            judge=predicts_well,
            why="Not established. Our windows last half a second, in which the kernel counts load "
            "in steps of 2% of a core, and the competitor shares the very core that trains.",
        ),
    ),
)
