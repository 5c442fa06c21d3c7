"""method=auto against its peers from PyTorch and Flower: seconds to 97% on MNIST, in one testbed.

    python experiments/race.py MNIST_FOLDER [PART ...] && python plots/accuracy_time.py

The parts are unpaced, paced and simulated. The first two need the cores otherwise idle. Finished
runs are kept in runs/cache, so it resumes. Peers take their recipes from
results/peers_tuning_best.csv. On an AMD processor, use the commands in published.yaml, which give
PyTorch its fastest kernels. race_boards.py is the race on emulated boards.
"""

import sys
from collections.abc import Iterator
from math import ceil
from typing import Any, NamedTuple

import benchmark
import pandas as pd
from peers.grid import read_winners
from peers.referee import Score
from peers.run import run_peer
from peers.tasks import TASKS
from peers.trial import FINAL_LR_SHARE, PEERS, Cluster, Trial

from eddl.config.overrides import as_text
from eddl.errors import EddlError, report, require
from eddl.sweep.training import read_history

SEEDS = (2, 3, 4)  # nothing was tuned on these
TARGET = 0.97
TASK = "unpaced"  # whose recipes the paced peers take too
HEADLINE = TASKS[TASK].cluster
PACE_MS = 250
CURVE = ["seconds", "samples", "accuracy"]


class Entrant(NamedTuple):
    system: str  # one of PEERS, or a name for these settings of EDDL
    cluster: Cluster
    settings: tuple[str, ...] = ()


def auto(cluster: Cluster) -> Entrant:
    return Entrant("EDDL auto", cluster, ("method=auto", "cluster=testbed"))


def paced(workers: int = 8, slow: int = 0) -> Cluster:
    paces = [PACE_MS] * (workers - slow) + [5 * PACE_MS] * slow
    return Cluster(workers, 100, "half", paces if slow else PACE_MS)


def entrants(part: str) -> Iterator[Entrant]:
    winners = read_winners()
    networked = [peer for peer in PEERS if peer != "torch" and (TASK, peer) in winners]
    if part == "unpaced":
        yield from (auto(Cluster(mbps=mbps)) for mbps in (100, None, 10))
        yield Entrant("EDDL, one process", Cluster(0), ("method=auto",))
        yield Entrant("torch", Cluster(1))
        yield from (Entrant(peer, HEADLINE) for peer in networked)
    elif part == "paced":
        yield from map(auto, (paced(), paced(16), paced(slow=2), paced(1)))
        yield from (Entrant(peer, paced()) for peer in networked)
    else:
        yield Entrant("EDDL sync, the paper's settings", HEADLINE, ("cluster=sim", "epochs=60"))
        best = winners[TASK, "ddp"].recipe  # sync is DDP's arithmetic
        tuned = {
            "optimizer": best.optimizer,
            "lr": best.lr,
            "batch_size": best.batch_size,
            "optimizer.warmup_steps": best.warmup_steps,
            f"optimizer.{'beta1' if best.optimizer == 'adam' else 'momentum'}": best.momentum,
            "optimizer.weight_decay": 0,
            "method.averaging": best.averaging,
        }
        if best.decay_epochs:
            tuned |= {"optimizer.schedule": "linear", "optimizer.final_share": FINAL_LR_SHARE}
            tuned |= {"epochs": ceil(best.decay_epochs)}
        settings = (f"{key}={value}" for key, value in tuned.items())
        yield Entrant("EDDL sync, tuned", HEADLINE, ("cluster=sim", *settings))


def run_eddl(entrant: Entrant, mnist: str, seed: int) -> tuple[dict[str, Any], pd.DataFrame]:
    cluster = entrant.cluster
    values = {"workers": cluster.workers, "net.mbps": cluster.mbps, "step_ms": cluster.step_ms}
    values |= {"net.duplex": cluster.duplex, "target_accuracy": TARGET, "threads": 1, "seed": seed}
    settings = (f"{key}={as_text(value)}" for key, value in values.items())
    run = benchmark.train(*entrant.settings, *settings, "data=mnist", f"data.path={mnist}")
    summary, trained = benchmark.summary(run), benchmark.jobs(run).groupby("worker").samples.sum()
    speeds = [1 / (cluster.step_ms_of(at) or 1) for at in range(len(trained))]
    ranks = summary.get("ranks", [])
    row = {
        "clock": summary["clock"],
        "recipe": " ".join(each for each in entrant.settings if not each.startswith("cluster=")),
        "seconds_to_target": summary["seconds_to_target"],
        "samples": summary["samples_trained"],
        "busiest_node_bytes": summary["leader_bytes"],
        "worker_peak_mb": max(
            (rank["peak_memory_mb"] for rank in ranks[1:] or ranks), default=None
        ),
        "least_share": (trained / trained.sum() / speeds * sum(speeds)).min(),
    }
    if cluster.step_ms:
        most = summary["train_seconds"] * 128_000 * sum(speeds)
        row["of_summed_speed"] = summary["samples_trained"] / most
    return row, read_history(run, "curve")[CURVE]


def run_other(entrant: Entrant, mnist: str, seed: int) -> tuple[dict[str, Any], pd.DataFrame]:
    recipe = read_winners()[TASK, entrant.system].recipe
    settings = (*TASKS[TASK].arguments(""), f"data.path={mnist}")
    trial = Trial(entrant.system, settings, recipe, entrant.cluster, seed)
    outcome = run_peer(trial)
    kept = ("seconds_to_target", "samples", "busiest_node_bytes", "worker_peak_mb")
    row = {"clock": "wall", "recipe": str(recipe), **{key: outcome[key] for key in kept}}
    return row, pd.DataFrame(outcome["curve"], columns=Score._fields)[CURVE]


def title_of(system: str) -> str:
    return PEERS[system].title if system in PEERS else system


def keyed(key: dict[str, Any], curve: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows of a run's curve, each with the columns that name the run."""
    return [
        key | dict(zip(curve.columns, score, strict=True))
        for score in curve.itertuples(index=False)
    ]


def main(mnist: str = "", *parts: str) -> None:
    known = ("unpaced", "paced", "simulated")
    require(mnist and set(parts) <= set(known), f"Give MNIST's folder, then any of {known}.")
    rows, curves = [], []
    for part in parts or known:
        for seed in SEEDS:
            for entrant in entrants(part):
                measure = run_other if entrant.system in PEERS else run_eddl
                row, curve = measure(entrant, mnist, seed)
                cluster = entrant.cluster
                key = {
                    "part": part,
                    "blas": benchmark.blas_kernel(),
                    "system": title_of(entrant.system),
                    "workers": max(1, cluster.workers),
                    "slow": sum(cluster.step_ms_of(at) > PACE_MS for at in range(cluster.workers)),
                    "mbps": cluster.mbps or 0,
                    "seed": seed,
                }
                rows.append(key | row)
                if part == "unpaced":
                    curves += keyed(key, curve)
    benchmark.publish("race", rows)
    if curves:
        benchmark.publish("race_curves", curves)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except EddlError as error:
        sys.exit(report(error))
