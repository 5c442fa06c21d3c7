"""EdgeGossip (Han et al., TPDS 2021)."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from claims.claim import Claim, Exhibit, Finding, NotMeasured, Topic, finding
from claims.points import span
from eddl.figures import caption
from eddl.figures.curves import Point, select
from eddl.studies.figures.edgegossip import SELECTIONS, trainings

OTHER_DATA = ("edgegossip.fashion", "edgegossip.cifar10")
PAPER_SPEED, PAPER_POINTS = 2.7, 0.8


def part_of(rows: pd.DataFrame, part: str) -> pd.DataFrame:
    if not len(found := select(rows, part=part)):
        raise NotMeasured
    return found


def runs_of(rows: pd.DataFrame, selection: str, having: str = "train_seconds") -> pd.DataFrame:
    if not len(found := select(trainings(rows, having), selection=selection)):
        raise NotMeasured
    return found


def against_gosgd(rows: pd.DataFrame, selection: str = "points") -> tuple[float, float]:
    """How many times as fast the selection is, and how many points of accuracy that costs."""
    ours, plain = runs_of(rows, selection), runs_of(rows, "all")
    speed = plain["train_seconds"].mean() / ours["train_seconds"].mean()
    return speed, 100 * (plain["accuracy"].mean() - ours["accuracy"].mean())


def trade(speed: float, cost: float) -> str:
    return f"{speed:.2f} times as fast, and {gap(-cost)} GoSGD"


def gap(points: float) -> str:
    return f"{abs(points):.2f} points {'above' if points > 0 else 'below'}"


def at_equal_time(rows: pd.DataFrame, selection: str) -> Point:
    """Its accuracy when random dropping ends, read along a line between its two nearest scores."""
    seconds = runs_of(rows, "random")["train_seconds"].mean()
    curves = runs_of(rows, selection, "score").groupby("seed")
    scores = pd.Series([np.interp(seconds, run["at"], run["score"]) for _, run in curves])
    return Point(scores.mean(), scores.std() if len(scores) > 1 else 0.0, len(scores))


def against_random(rows: pd.DataFrame, selection: str) -> tuple[bool, str]:
    """Whether it beats random dropping at equal time, and its lead in words."""
    ours, control = at_equal_time(rows, selection), at_equal_time(rows, "random")
    text = f"{gap(100 * (ours.mean - control.mean))} random dropping at equal time"
    return ours.outscores(control), text


def is_faster(rows: pd.DataFrame) -> Finding:
    own = part_of(rows, "headline")
    speed, control = against_gosgd(own)[0], against_gosgd(own, "random")[0]
    text = f"{speed:.2f} times as fast, and random dropping {control:.2f} times"
    return finding([speed >= PAPER_SPEED], text)


def holds_as_published(rows: pd.DataFrame) -> Finding:
    own = part_of(rows, "headline")
    cost, (leads, lead) = against_gosgd(own, "top")[1], against_random(own, "top")
    return finding([cost <= PAPER_POINTS and leads], f"{gap(-cost)} GoSGD, and {lead}")


def drawing_keeps_accuracy(rows: pd.DataFrame) -> Finding:
    own = part_of(rows, "headline")
    (speed, cost), control = against_gosgd(own), against_gosgd(own, "random")[1]
    text = f"{trade(speed, cost)}. Random dropping is {gap(-control)} it"
    return finding([speed >= PAPER_SPEED and cost <= 2], text)


def beats_random(rows: pd.DataFrame) -> Finding:
    own = part_of(rows, "headline")
    leads, lead = against_random(own, "points")
    final = against_gosgd(own, "random")[1] - against_gosgd(own)[1]
    return finding([leads], f"{lead}, and {gap(final)} it after equal epochs")


def holds_in(parts: tuple[str, ...], rows: pd.DataFrame) -> Finding:
    setups = {
        runs_of(own, "all")["setup"].iloc[0]: against_gosgd(own)
        for own in (part_of(rows, part) for part in parts)
    }
    return finding(
        [speed > 1.5 and cost <= PAPER_POINTS for speed, cost in setups.values()],
        "; ".join(f"{setup}: {trade(*found)}" for setup, found in setups.items()),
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
    header = ["Setup", "Method", "Seeds", "Seconds", "Accuracy", "At equal time", "Largest fall"]
    scores, lines = trainings(rows, "score"), []
    for part in scores["part"].unique():
        own = select(rows, part=part)
        for selection, name in SELECTIONS.items():
            if len(runs := select(trainings(own), selection=selection)):
                curves = select(scores, part=part, selection=selection)
                fall = (curves.groupby("seed")["score"].cummax() - curves["score"]).max()
                numbers = [
                    f"{len(runs)}",
                    f"{runs['train_seconds'].mean():.0f}",
                    f"{runs['accuracy'].mean():.2%}",
                    f"{at_equal_time(own, selection).mean:.2%}",
                    f"{100 * fall:.1f}",
                ]
                lines.append([runs["setup"].iloc[0], name, *numbers])
    if lines:
        yield Exhibit(
            f"Means over the seeds, for {caption.of(scores, 'epochs')} simulated epochs on "
            f"{caption.of(scores, 'data')}. Equal time is when random dropping ends. The largest "
            "fall is the most points by which any run scored below its own earlier best.",
            [header, *lines],
        )


TOPIC = Topic(
    section="8",
    paper="EdgeGossip",
    title="balanced gossip",
    introduction="The runs train LeNet-5 on MNIST and on Fashion-MNIST, which the paper does not "
    "use, and AlexNet on 10,000 images of CIFAR-10. To save time, AlexNet has dense layers of 512 "
    "units and trains for only 5 epochs, with Adam in place of the paper's SGD. So it is far from "
    "converged, and those runs say little about the final accuracy. They also depend on the "
    "processor's rounding. Other vector instructions on one machine changed the first loss by "
    "0.4%, and a second machine changed it by 1% and the final accuracies by up to 2.3 points. So "
    "`verify.py` does not run them again. The simulator charges "
    "each peer for building and scoring its points, at its own pace.\n\n"
    "The paper's rule keeps the rows of the highest loss (`method.sampling=top "
    "method.by_class=false`). EDDL's EdgeGossip draws rows in proportion to their loss, within "
    "each class. That was chosen on seed 0 of Fashion-MNIST, which no table here uses. Random "
    "dropping is the null control. [Methods](methods.md#edgegossip) lists the other departures.",
    shown=("edgegossip", *OTHER_DATA),
    figures=("edgegossip", "edgegossip.fashion.curves", "edgegossip.cifar10.curves"),
    exhibits=exhibits,
    claims=(
        Claim(
            title="EdgeGossip is faster than GoSGD",
            statement="Slow peers train only part of their data, and so do not hold up the rest.",
            paper="2.70 times as fast as GoSGD, as a mean over its deployments.",
            criterion="With two of four peers 5 times slower, at least 2.7 times as fast.",
            table="edgegossip",
            also=OTHER_DATA,
            judge=is_faster,
            by_construction="We chose the slowdown, and any rule that drops four fifths of a slow "
            "peer's rows shortens the epoch by nearly that factor.",
            why="The slow peers also build and score their points.",
        ),
        Claim(
            title="The entries of the highest loss are the ones to keep",
            statement="Algorithm 2 ranks all points by their loss, and that keeps the accuracy.",
            paper="A loss of 0.78 points against GoSGD. It makes no comparison with random "
            "dropping.",
            criterion="The paper's rule ends at most 0.8 points below GoSGD, and beats random "
            "dropping at equal time.",
            table="edgegossip",
            also=OTHER_DATA,
            judge=holds_as_published,
            why="Where classes overlap, the rows of the highest loss are mostly ones that the "
            "model gets wrong. Their gradient is biased, so the accuracy swings from epoch to "
            "epoch, as the largest falls show. Keeping the same share of each class removes only "
            "part of that. Random dropping is unbiased, and pays nothing for points.",
        ),
        Claim(
            title="Drawing rows by their loss keeps GoSGD's accuracy",
            statement="EDDL's departure from the paper's rule removes most of its loss.",
            paper="It has no such rule.",
            criterion="At least 2.7 times as fast as GoSGD, and at most 2 points below it. Random "
            "dropping may pass this too, so it says nothing for the points.",
            table="edgegossip",
            also=OTHER_DATA,
            judge=drawing_keeps_accuracy,
            is_ours=True,
            why="The peers train on 60% of the rows in all, which costs most before convergence.",
        ),
        Claim(
            title="Aggregated points beat dropping at random",
            statement="The points identify the entries that matter for accuracy.",
            paper="Section 4.2. It makes no comparison with random dropping.",
            criterion="EDDL's EdgeGossip beats dropping the same share at random, at equal time.",
            table="edgegossip",
            also=OTHER_DATA,
            judge=beats_random,
            why="Random dropping draws anew each epoch, so it is unbiased and covers most entries "
            "in time. It also pays nothing for points, and so trains more epochs in that time.",
        ),
        Claim(
            title="The gain holds at other sizes and imbalances",
            statement="EdgeGossip accelerates larger and less unequal clusters too.",
            paper="Figures 6 and 12, with no number in the text.",
            criterion="In each, over 1.5 times as fast as GoSGD for at most 0.8 points.",
            table="edgegossip",
            judge=partial(holds_in, ("imbalance", "eight", "sixteen")),
            by_construction="The speed follows from the slowdown that we chose, and the criterion "
            "does not tell EdgeGossip from random dropping.",
            why="With more peers each takes fewer steps, so ten epochs converge less far.",
        ),
        Claim(
            title="The gain holds under changing competing load",
            statement="The balancer sets each peer's share anew before each epoch.",
            paper="Its runs share their nodes with WordCount and Sort.",
            criterion="Over 1.5 times as fast as GoSGD for at most 0.8 points, while other work "
            "takes from 0 to 80% of two peers.",
            table="edgegossip",
            also=OTHER_DATA[:1],
            judge=partial(holds_in, ("load",)),
            by_construction="We chose the load, and the simulator slows a peer by the very "
            "formula that the predictor fits.",
            why="A share is fixed for an epoch, so a load that begins within one delays all peers. "
            "With one seed, the accuracy is also uncertain by about a point.",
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
