"""Section 4.4: moving the leader to a better device."""

import pandas as pd

from claims.claim import Claim, Finding, NotMeasured, Topic, finding
from eddl.figures import origin
from eddl.figures.curves import Point, select


def stay_and_move(rows: pd.DataFrame, case: str) -> dict[str, tuple[Point, Point]]:
    """For each method, the training time with a fixed leader and with `leader=auto`."""
    runs = select(rows, part="time", case=case)
    times = {}
    for method in origin.values(runs, "method"):
        own = select(runs, method=method)
        means = own.groupby(own["leader"] == "auto")["train_seconds"].mean()
        if len(means) == 2:
            times[method] = Point(means.iloc[0]), Point(means.iloc[1])
    if not times:
        raise NotMeasured
    return times


def in_words(times: dict[str, tuple[Point, Point]]) -> str:
    return ", ".join(
        f"{method} {stay.mean:.0f} s to {move.mean:.0f} s" for method, (stay, move) in times.items()
    )


def escapes_slow_links(rows: pd.DataFrame) -> Finding:
    healthy = stay_and_move(rows, "equal links")
    workers = rows["workers"].max()
    is_harmless = not any(move.exceeds(stay) for stay, move in healthy.values())
    checks, texts = [], [f"equal links: {in_words(healthy)}"]
    for case in ("slow link", "link drops"):
        times = stay_and_move(rows, case)
        for method in times.keys() & healthy.keys():
            stay, move = times[method]
            allowed = healthy[method][0].mean * workers / (workers - 1)
            checks.append(is_harmless and stay.exceeds(move) and move.mean <= allowed)
        texts.append(f"{case}: {in_words(times)}")
    return finding(checks, "; ".join(texts))


def escapes_load(rows: pd.DataFrame) -> Finding:
    times = stay_and_move(rows, "busy leader")
    return finding([stay.exceeds(move) for stay, move in times.values()], in_words(times))


TOPIC = Topic(
    section="4.4",
    title="moving the leader",
    introduction="The paper describes this design and does not evaluate it, so the settings and "
    "criteria are ours. Eight emulated ODROIDs train for 10 epochs. Each pair of times is that of "
    "a fixed leader, and then that of `leader=auto`. A worker that takes over stops training.",
    claims=(
        Claim(
            title="The leader moves off a slow link",
            statement="Choosing the leader by the devices' resources avoids a poor leader's cost.",
            paper="Section 4.4.",
            criterion="The leader's link has 20 Mbps instead of 100, from the start or from 80 s "
            "on. Moving beats staying, and takes at most 8/7 of the time on equal links, which "
            "allows for the lost worker. On equal links, `leader=auto` costs no time.",
            table="leader",
            judge=escapes_slow_links,
            why="Noticing the change takes several polls, and the jobs in flight and the model "
            "must then cross the slow link.",
        ),
        Claim(
            title="The leader moves off a busy device",
            statement="Handing the role to the device with the most free compute pays.",
            paper="Section 4.4.",
            criterion="At 1000 Mbps, with 60% of the leader's processor taken from 20 s on, moving "
            "beats staying under each method.",
            table="leader",
            judge=escapes_load,
            not_testable="The paper gives no time for aggregating on a board, so an emulated "
            "leader has almost no work that a load could slow.",
            why="Moving gives up a worker, and gains nothing here.",
        ),
    ),
)
