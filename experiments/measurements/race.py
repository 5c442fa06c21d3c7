"""method=auto against its peers from PyTorch and Flower, and how the peers were tuned."""

from math import isnan

import pandas as pd
from pages import listed
from peers.trial import PEERS

from measurements.numbers import (
    median_seconds,
    number,
    span,
    speedup,
    tenths,
    time_to_target,
    whole,
)
from measurements.section import Blocks, Image, Section

AUTO = "EDDL auto"
# Each task's name, and its model and target.
TASKS = {
    "mnist": ("MNIST", "PerNet, 98%"),
    "fashion_mnist": ("Fashion-MNIST", "LeNet-5, 89%"),
    "spoken_digits": ("spoken digits", "MLP, 95%"),
    "characters": ("Shakespeare", "transformer, loss 1.8"),
}
RACE_MBPS, RACE_WORKERS = 100, 8


def task_title(task: str) -> str:
    name, goal = TASKS[task]
    return f"{name[0].upper()}{name[1:]}, {goal}"


def seeds(runs: pd.DataFrame) -> str:
    return listed([str(seed) for seed in sorted(runs["seed"].unique())])


def by_speed(runs: pd.DataFrame) -> list[pd.DataFrame]:
    """Each system's runs, the fastest system first."""
    return sorted((rows for _, rows in runs.groupby("system")), key=median_seconds)


def duels(runs: pd.DataFrame) -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    """For each task, the runs of `auto` and those of the fastest peer."""
    found = {}
    for task in TASKS:
        rows = runs[runs["task"] == task]
        ours, peers = rows[rows["system"] == AUTO], by_speed(rows[rows["system"] != AUTO])
        if len(ours) and peers:
            found[task] = ours, peers[0]
    return found


def overlaps(runs: pd.DataFrame) -> list[str]:
    """The tasks on which some run of the fastest peer is as fast as one of `auto`."""
    return [
        TASKS[task][0]
        for task, (ours, theirs) in duels(runs).items()
        if ours["seconds"].max() >= theirs["seconds"].min()
    ]


def on_boards(runs: pd.DataFrame) -> Blocks:
    yield (
        "This measures how long `method=auto` and its peers from PyTorch and Flower take to reach "
        "a target. They run on the `tc` testbed with `device=rpi4 net=wifi`, so each node is paced "
        "like a Raspberry Pi 4 and all share one 50 Mbps channel. Every cost is charged to every "
        "system, compression included. There are 8 workers, or one for each of the 6 speakers of "
        "the spoken digits. A run of any system in which the host fell behind the emulated boards "
        "is repeated on a slower clock."
    )
    yield Image("race_boards", "The time to each task's target")
    yield (
        "The table gives the seconds to the target, without the sending of the training rows. Each "
        f"is the median of seeds {seeds(runs)}, on which nothing was tuned, with the range in "
        "brackets. The last column divides the fastest peer's time by `auto`'s."
    )
    systems, pairs = sorted({*runs["system"]} - {AUTO}), duels(runs)
    lines = [["Task", "`auto`", *systems, "Speed-up"]]
    for task, pair in pairs.items():
        rows = runs[runs["task"] == task]
        times = (time_to_target(rows[rows["system"] == each]) for each in (AUTO, *systems))
        lines.append([task_title(task), *times, tenths(speedup(*pair))])
    yield lines
    caveats = [
        "The constants of `auto` were chosen on MNIST and Fashion-MNIST, with seeds 0 and 1, and "
        "its outer momentum was lowered after it proved unstable on Shakespeare. Only the spoken "
        "digits had no part in choosing them.",
        "Not every peer was run. They were picked by the [estimates from tuning]"
        "(#how-the-peers-were-tuned), which may underrate a peer that had few trials.",
    ]
    if overlapping := overlaps(runs):
        caveats.append(
            f"On {listed(overlapping)}, the slowest run of `auto` is no faster than the peer's "
            "fastest."
        )
    if warned := int((runs["warnings"].astype(float) > 0).sum()):
        caveats.append(f"Of `auto`'s runs, {warned} ended with a warning.")
    yield " ".join(caveats)
    yield "The next table compares what `auto` and the fastest peer used, by their medians."
    yield [
        ["Task", "Fastest peer", "Samples, `auto` and peer", "Busiest node's MB, `auto` and peer"],
        *(
            [
                task_title(task),
                pair[1]["system"].iloc[0],
                " and ".join(whole(rows["samples"].median()) for rows in pair),
                " and ".join(number(rows["busiest_node_bytes"].median() / 1e6) for rows in pair),
            ]
            for task, pair in pairs.items()
        ),
    ]


def on_boards_headline(runs: pd.DataFrame) -> str:
    gains = {TASKS[task][0]: speedup(*pair) for task, pair in duels(runs).items()}
    figures = [f"{tenths(gain)}× on {name}" for name, gain in gains.items() if not isnan(gain)]
    undecided = [name for name, gain in gains.items() if isnan(gain)]
    return (
        "On emulated Pi 4s and Wi-Fi, `method=auto`'s speed-up over the best tuned PyTorch or "
        f"Flower baseline is {listed(figures)} (medians of {runs['seed'].nunique()} seeds)."
        + (f" On {listed(undecided)}, one of them missed the target." if undecided else "")
        + (f" On {listed(close)}, the runs overlap." if (close := overlaps(runs)) else "")
    )


def on_two_cores(all_runs: pd.DataFrame) -> Blocks:
    unpaced = all_runs[all_runs["part"] == "unpaced"]
    is_racing = (unpaced["mbps"] == RACE_MBPS) & (unpaced["workers"] == RACE_WORKERS)
    racing, alone = unpaced[is_racing], unpaced[unpaced["workers"] == 1]
    yield (
        "This measures the time to 97% on MNIST with PerNet. The 8 workers share the machine's "
        "cores and are not paced, and the testbed limits each link to 100 Mbps in full duplex. "
        f"Each time is the median of seeds {seeds(unpaced)}, with the range in brackets."
    )
    yield Image("accuracy_time", "Accuracy against time")
    yield [
        ["System", "Seconds", "Samples", "Busiest node's MB", "A worker's peak MB"],
        *(
            [
                rows["system"].iloc[0],
                time_to_target(rows),
                whole(rows["samples"].median()),
                number(rows["busiest_node_bytes"].median() / 1e6),
                whole(rows["worker_peak_mb"].median()),
            ]
            for rows in (*by_speed(racing), *by_speed(alone))
        ),
    ]
    ours, peer = racing[racing["system"] == AUTO], by_speed(racing[racing["system"] != AUTO])[0]
    findings = [
        f"The fastest peer takes {tenths(speedup(ours, peer))} times as long as `auto`.",
        "The workers compete for the cores, so this depends on the CPU and on NumPy's BLAS kernel, "
        f"which was {listed(sorted(unpaced['blas'].unique()))}.",
        "PyTorch's MKL uses slower kernels on AMD's processors than on Intel's, so the commands "
        "below preload a function that selects the fast ones.",
    ]
    if median_seconds(by_speed(alone)[0]) < median_seconds(by_speed(racing)[0]):
        findings.append("One process, which exchanges nothing, is faster than every cluster here.")
    yield " ".join(findings)
    if simulated := by_speed(all_runs[all_runs["part"] == "simulated"]):
        yield (
            "The paper's `method=sync` was simulated on the same task and links, with the paper's "
            "settings and with DDP's tuned ones."
        )
        yield [
            ["System", "Simulated seconds"],
            *([rows["system"].iloc[0], time_to_target(rows)] for rows in simulated),
        ]
    yield (
        "In both races, the peers run in the same network namespaces and under the same `tc` rules "
        "as EDDL, with one thread for each worker. DDP uses gloo, and Flower uses gRPC with a "
        "server thread for each client. All nodes make the first weights from the seed and hold "
        "the data before the clock starts. The first jobs of `auto`, which measure speeds and "
        "links, count in its time and bytes."
    )
    yield (
        "The model is scored every 0.1 epoch, or every round if that is longer. A peer's clock "
        "stops for that, while EDDL scores beside training and also writes its checkpoints. Bytes "
        "are those sent plus those received. A peer's are counted by `tc`, with all headers, and "
        "EDDL's are its messages, without the headers of MPI and TCP. The races need PyTorch's CPU "
        "build and `pip install -e '.[peers]'`."
    )


def tuning(winners: pd.DataFrame, trials: pd.DataFrame) -> Blocks:
    yield (
        "Each peer's settings come from a search that changes one at a time: the learning rate, "
        "batch size, gradient accumulation, warm-up, decay, momentum, rank, local steps and outer "
        "step, with both SGD and Adam. A trial counts the steps to the target on seed 0 in one "
        "process, and trials are ranked by an estimate of their time. Peers may average the model "
        "as `auto` does, at no cost. PowerSGD in float16 rounds only what it sends, because "
        "PyTorch's own wrapper also multiplies in float16, which is slow on a CPU."
    )
    yield (
        "A cell gives the estimated seconds of the best settings, and the number of trials in "
        "brackets. Peers that differ only in rounding or transport share their trials, of which "
        f"there were {len(trials)} in all."
    )
    cells = {
        (row["task"], row["peer"]): f"{number(row['predicted_seconds'])} "
        f"({row['trials']}{', settled' if row['settled'] else ''})"
        for row in winners.to_dict("records")
    }
    columns = {task: task_title(task) for task in TASKS} | {"unpaced": "MNIST, unpaced, 97%"}
    yield [
        ["Peer", *columns.values()],
        *(
            [peer.title, *(cells.get((task, name), "not tuned") for task in columns)]
            for name, peer in PEERS.items()
        ),
    ]
    yield (
        f"A search had {span(winners['trials'], whole)} trials, and {winners['settled'].sum()} of "
        f"the {len(winners)} have settled, which means that no neighbouring setting is left to "
        "try. One that has not settled may still find faster settings. The first command repeats "
        "the trials in the table, and the second goes on from them."
    )


SECTIONS = (
    Section("On emulated Pi 4s", ("race_boards",), on_boards, on_boards_headline),
    Section("Eight workers on one machine", ("race",), on_two_cores),
    Section("How the peers were tuned", ("peers_tuning_best", "peers_tuning"), tuning),
)
