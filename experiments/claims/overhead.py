"""Section 6.8: what training costs a device's own work."""

import pandas as pd

from claims.claim import Claim, Finding, NotMeasured, Topic, finding
from eddl.studies.figures.paper import BATCH_SIZE, OVERHEAD_PERCENT

TOLERANCE = 0.05  # our reading of "about"
FEW, MANY = 1, 8
PAPER_WORKER_CPU = OVERHEAD_PERCENT["worker"]["cpu"][FEW] / 100
PAPER_LEADER = {
    workload: (lost[FEW] / 100, lost[MANY] / 100)
    for workload, lost in OVERHEAD_PERCENT["leader"].items()
}
BOARD_SECONDS = 1.1  # for a batch, as conf/device/odroid_xu4.yaml infers it


def point(
    rows: pd.DataFrame, node: str, workers: int | None = None, batch_size: int = BATCH_SIZE
) -> pd.DataFrame:
    rows = rows[(rows["node"] == node) & (rows["batch_size"] == batch_size)]
    rows = rows[rows["workers"] == workers] if workers else rows
    if set(rows["workload"]) != set(PAPER_LEADER):
        raise NotMeasured
    return rows


def slowdowns(rows: pd.DataFrame) -> "pd.Series[float]":
    return rows.groupby("workload")["slowdown"].mean()


def listed(rows: pd.DataFrame) -> str:
    lost = slowdowns(rows)
    return f"CPU {lost['cpu']:.0%}, memory {lost['memory']:.0%}, network {lost['network']:.0%}"


def taken(rows: pd.DataFrame) -> str:
    core, link = rows[["undisturbed_cpu_share", "undisturbed_link_share"]].mean()
    return f"{core:.0%} of the core and {link:.0%} of the link"


def ends(rows: pd.DataFrame, workload: str) -> list[float]:
    return [slowdowns(point(rows, "leader", workers))[workload] for workers in (FEW, MANY)]


def near_paper(rows: pd.DataFrame, workload: str) -> list[bool]:
    pairs = zip(ends(rows, workload), PAPER_LEADER[workload], strict=True)
    return [abs(ours - paper) <= TOLERANCE for ours, paper in pairs]


def span(rows: pd.DataFrame, workload: str) -> str:
    return " to ".join(f"{lost:.0%}" for lost in ends(rows, workload))


def worker(rows: pd.DataFrame) -> Finding:
    rows = point(rows, "worker")
    lost = slowdowns(rows)
    checks = [lost.idxmax() == "cpu", abs(lost["cpu"] - PAPER_WORKER_CPU) <= TOLERANCE]
    return finding(checks, listed(rows))


def why_worker(rows: pd.DataFrame) -> str:
    usual = point(rows, "worker")
    seconds = usual["undisturbed_compute_seconds"].mean()
    text = (
        f"A batch takes {1000 * seconds:.0f} ms here, and an inferred {BOARD_SECONDS} s on the "
        f"paper's board. Left alone, our worker takes {taken(usual)}."
    )
    largest = rows.loc[rows["node"] == "worker", "batch_size"].max()
    if largest > BATCH_SIZE:
        heavy = point(rows, "worker", batch_size=largest)
        text += (
            f" With batches of {largest:,}, which take "
            f"{heavy['undisturbed_compute_seconds'].mean():.2f} s, it takes {taken(heavy)}, and "
            f"the losses are {listed(heavy)}."
        )
    return text + " Both sysbench tests share the node's one core, where the board has eight."


def leader_core(rows: pd.DataFrame) -> Finding:
    checks = [*near_paper(rows, "cpu"), *near_paper(rows, "memory")]
    return finding(checks, f"CPU {span(rows, 'cpu')}, memory {span(rows, 'memory')}")


def why_leader(rows: pd.DataFrame) -> str:
    few, many = (point(rows, "leader", workers) for workers in (FEW, MANY))
    return (
        f"Left alone, the leader takes {taken(few)} with {FEW} worker, and {taken(many)} "
        f"with {MANY}."
    )


def why_leader_core(rows: pd.DataFrame) -> str:
    return (
        f"{why_leader(rows)} The link caps the updates that it merges each second, and so its use "
        "of the core and of memory. The same updates would take more of a slower board."
    )


def leader_link(rows: pd.DataFrame) -> Finding:
    few, many = ends(rows, "network")
    worst = slowdowns(point(rows, "leader", MANY)).idxmax()
    checks = [worst == "network", many > few, *near_paper(rows, "network")]
    return finding(checks, f"Network {span(rows, 'network')}. Worst with {MANY} workers: {worst}.")


def why_leader_link(rows: pd.DataFrame) -> str:
    few, many = (1 / (1 - lost) - 1 for lost in ends(rows, "network"))
    return (
        "The testbed gives each busy flow an equal share, so beside n flows "
        f"iperf3 loses n/(n+1). Its losses amount to {few:.1f} and {many:.1f} flows. A loss "
        "under 50%, as in the paper, needs a link that training often leaves idle, as slow "
        "workers do, or one that is not shared evenly."
    )


def roles(rows: pd.DataFrame) -> Finding:
    leading, working = (
        slowdowns(part).max() for part in (point(rows, "leader", MANY), point(rows, "worker"))
    )
    ours = f"The worst loss is {leading:.0%} on the leader and {working:.0%} on a worker"
    return finding([leading > working], ours)


def why_roles(rows: pd.DataFrame) -> str:
    return f"{why_leader(rows)} A worker takes {taken(point(rows, 'worker'))}."


BOARDS = "The loss depends on the board's cores and memory, and on the paper's own program."
NEAR = f"within {100 * TOLERANCE:.0f} points of the paper's"
TOPIC = Topic(
    "6.8",
    "system overhead",
    (
        Claim(
            "A worker mostly costs CPU",
            "Of a worker's own workloads, the one that needs the CPU loses most to training.",
            "It loses about 27%.",
            f"At batch size {BATCH_SIZE}, the CPU's loss is the largest, and is {NEAR}.",
            "overhead",
            worker,
            why=why_worker,
            not_testable=BOARDS,
        ),
        Claim(
            "A leader costs some CPU and more memory speed",
            "Leading slows a device's CPU work a little, and its memory work by more.",
            "From 1 to 8 workers, CPU work loses 5% to 13% and memory work 19% to 26%.",
            f"Each of the four losses is {NEAR}.",
            "overhead",
            leader_core,
            why=why_leader_core,
            not_testable=BOARDS,
        ),
        Claim(
            "A leader mostly costs bandwidth",
            "A leader's own traffic suffers most, and more so as workers are added.",
            "From 1 to 8 workers, it loses about 10% to 43%.",
            "The network's loss is the largest with 8 workers, and is larger than with 1. At each "
            f"of the two sizes it is {NEAR}.",
            "overhead",
            leader_link,
            why=why_leader_link,
            not_testable="The loss depends on how busy slow boards keep the link, and on how a "
            "real switch shares it.",
        ),
        Claim(
            "Leading disturbs a device more than working",
            "A busy device is a worse choice for the leader than for a worker.",
            "The worst loss is 43% on the leader and 27% on a worker.",
            "The worst loss of a leader with 8 workers exceeds a worker's worst.",
            "overhead",
            roles,
            why=why_roles,
            by_construction="The testbed shares a link equally among flows, and a leader has more.",
        ),
    ),
    "Training runs unpaced on the testbed's x86-64 cores. The observed node gets one core, and all "
    "other ranks get the rest. A workload runs on that core and over that node's link: alone, "
    "beside training, and alone again. Its loss is the share of its throughput that it gives up "
    "beside training. The workloads are `sysbench cpu` and `sysbench memory` with one thread, the "
    "second in blocks of 64 MB so that it leaves the cache, and `iperf3` sending to a spare node.",
)
