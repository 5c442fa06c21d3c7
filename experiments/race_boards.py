"""method=auto against its peers on emulated Pi 4s and Wi-Fi, with every cost charged.

    python experiments/race_boards.py DATA_FOLDER FASHION_MNIST_FOLDER [TASK ...] [SYSTEM ...]

A system is auto or a peer. Peers take their recipes from results/peers_tuning_best.csv. It needs
the cores otherwise idle. It writes results/race_boards.csv and race_boards_curves.csv. Finished
runs are kept in runs/cache, so it resumes.
"""

import sys
from dataclasses import replace
from math import ceil
from typing import Any

import benchmark
import pandas as pd
from peers.board import Board
from peers.grid import Winner, read_winners
from peers.referee import Score
from peers.run import run_peer
from peers.tasks import TASKS, chosen
from peers.trial import PEERS, Trial
from race import SEEDS, keyed, title_of

from eddl.errors import EddlError, report, require
from eddl.sweep.training import read_history

AUTO = "auto"
ON_BOARDS = [name for name, task in TASKS.items() if task.cluster.device]
CURVE = list(Score._fields)
PATIENCE = 4  # times a peer's predicted seconds
SCALE_A_WORKER = 0.5  # the time scale that a worker which never waits is first taken to need
MOST_LATE_SHARE, MOST_TIME_SCALE = 0.05, 16
FELL_BEHIND = "could not keep the pace"  # in a warning

Result = tuple[dict[str, Any], pd.DataFrame]


def slower(time_scale: float, system: str) -> int:
    require(2 * time_scale <= MOST_TIME_SCALE, f"This machine cannot keep the pace of {system}.")
    return ceil(2 * time_scale)


def run_auto(name: str, folders: tuple[str, str], seed: int) -> Result:
    """As with a peer, a run in which the host fell behind is repeated on a slower clock."""
    task = TASKS[name]
    cluster = task.cluster
    settings = (
        *task.arguments(*folders),
        *("method=auto", "cluster=testbed", "cluster.quick_relay=true", f"seed={seed}"),
        *(f"device={cluster.device}", f"net={cluster.preset}", f"workers={cluster.workers}"),
    )
    run = benchmark.train(*settings)
    while FELL_BEHIND in " ".join((summary := benchmark.summary(run))["warnings"]):
        scale = slower(summary["time_scale"], AUTO)
        run = benchmark.train(*settings, f"cluster.time_scale={scale}")
    row = {
        "recipe": "method=auto",
        "seconds_to_target": summary["seconds_to_target"],
        "seconds": summary["train_seconds"],
        "samples": summary["samples_trained"],
        "busiest_node_bytes": summary["leader_bytes"],
        "time_scale": summary["time_scale"],
        "warnings": len(summary["warnings"]),
    }
    return row, read_history(run, "curve")[CURVE]


def run_other(trial: Trial, winner: Winner, least_scale: int) -> Result:
    """A run in which the host fell behind the boards is repeated on a slower clock."""
    busy_share = winner.steps * Board(trial).gradient / winner.predicted_seconds
    scale = max(least_scale, ceil(SCALE_A_WORKER * trial.cluster.workers * busy_share))
    trial = replace(trial, limit_seconds=PATIENCE * winner.predicted_seconds)
    while True:
        outcome = run_peer(replace(trial, cluster=replace(trial.cluster, time_scale=scale)))
        if outcome["late_share"] <= MOST_LATE_SHARE:
            break
        scale = slower(scale, trial.name)
    kept = ("seconds_to_target", "seconds", "samples", "busiest_node_bytes", "late_share")
    row = {"recipe": str(trial.recipe), **{key: outcome[key] for key in kept}, "time_scale": scale}
    return row, pd.DataFrame(outcome["curve"], columns=CURVE)


def main(data: str = "", fashion: str = "", *names: str) -> None:
    require(fashion, "Give the folder of the data sets, and that of Fashion-MNIST.")
    tasks, systems = chosen(names, ON_BOARDS, [AUTO, *PEERS])
    winners = read_winners()
    rows, curves = [], []
    for task in tasks:
        for system in systems:
            if system != AUTO and (task, system) not in winners:
                print(f"warning: {system} has no recipe for {task}. Tune it.", file=sys.stderr)
                continue
            row: dict[str, Any] = {"time_scale": 1}
            for seed in SEEDS:
                if system == AUTO:
                    row, curve = run_auto(task, (data, fashion), seed)
                else:
                    winner = winners[task, system]
                    trial = TASKS[task].trial(system, winner.recipe, data, fashion)
                    row, curve = run_other(replace(trial, seed=seed), winner, row["time_scale"])
                title = "EDDL auto" if system == AUTO else title_of(system)
                key = {"task": task, "system": title, "seed": seed}
                rows.append(key | row)
                curves += keyed(key, curve)
    require(rows, "None of these systems has a recipe for these tasks. Tune them first.")
    benchmark.publish("race_boards", rows)
    benchmark.publish("race_boards_curves", curves)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except EddlError as error:
        sys.exit(report(error))
