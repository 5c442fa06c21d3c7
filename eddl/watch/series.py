"""From a run's jobs and events to what the page draws.

The page's BUC is the number of workers over their mean sync time. Unlike the leader's, it is not
split by group. A bar of the timeline shows how long a job computed, but not when.
"""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from eddl.algorithms.topology import Tree, refitted
from eddl.config import Config
from eddl.record.journal import Event
from eddl.record.summary import STARTS, absent
from eddl.runtimes.recovery import workers_of

MOST_POINTS = 150  # that jobs are averaged into
MOST_DRAWN = 1000
TIMELINE_JOBS_A_WORKER = 40
MOST_LANES = 64
EVENTS_OF_A_KIND = 10
DRAWN = ("groups", "edges")  # an event's fields that the topology shows
AWAY = {"loss": "lost", "leave": "standing by"}
LEAST_SYNC_SECONDS = 1e-9  # a simulated link without a rate takes no time, but for rounding


def points(x: Any, y: Any) -> list[list[float]]:
    pairs = np.column_stack([np.asarray(x, float), np.asarray(y, float)])
    pairs = pairs[np.isfinite(pairs).all(axis=1)]
    kept = np.linspace(0, len(pairs) - 1, min(len(pairs), MOST_DRAWN)).round().astype(int)
    return list(pairs[kept].tolist())


def loss_and_buc(jobs: pd.DataFrame, curve: pd.DataFrame) -> dict[str, list[list[float]]]:
    """Over stretches of a few jobs a worker, so that each stretch sees every worker."""
    size = max(2 * jobs.worker.nunique(), -(-len(jobs) // MOST_POINTS), 1)
    stretches = jobs.groupby(np.minimum(np.arange(len(jobs)), max(0, len(jobs) - size)) // size)
    at, sync = stretches.applied_at.max(), stretches.sync_seconds.mean()
    losses = points(at, stretches.loss.mean()), points(curve.seconds, curve.train_loss)
    return {
        "loss": max(losses, key=len),  # peers report seldom, and many workers have few rounds
        "buc": points(at, stretches.worker.nunique() / sync.where(sync > LEAST_SYNC_SECONDS)),
    }


def timeline(jobs: pd.DataFrame, until: float) -> dict[str, Any]:
    """The jobs before this share of the run."""
    ranks = sorted(jobs.worker.unique().tolist())
    shown = jobs[jobs.worker.isin(ranks[:MOST_LANES])]
    count = TIMELINE_JOBS_A_WORKER * len(ranks[:MOST_LANES])
    last = max(count, round(until * len(shown)))
    columns = ["worker", "issued_at", "applied_at", "compute_seconds", "samples"]
    return {
        "ranks": ranks[:MOST_LANES],
        "hidden": len(ranks[MOST_LANES:]),
        "jobs": shown[:last][-count:][columns].fillna(0).to_numpy().tolist(),
    }


def estimates(events: list[Event], end: float) -> dict[str, list[list[float]]]:
    """τ is adaptive aggregation's, or the local steps that method=auto chose, which then hold."""
    rounds = [event for event in events if event["kind"] == "round"]
    tuned = [{**each, "tau": each["local_steps"]} for each in events if each["kind"] == "tuned"]
    rounds += tuned + [{**last, "at": end} for last in tuned[-1:] if last["at"] < end]
    return {
        name: points([each["at"] for each in rounds], [each.get(name, np.nan) for each in rounds])
        for name in ("tau", "rho", "beta", "delta", "step_seconds", "aggregation_seconds")
    }


def latest_events(events: list[Event]) -> dict[str, Any]:
    """A few of each kind, so that a common kind does not push a rare one off the list."""
    counts, kept = Counter[str](), []
    for event in reversed(events):
        counts[event["kind"]] += 1
        if counts[event["kind"]] <= EVENTS_OF_A_KIND and event["kind"] != "round":
            kept.append({key: value for key, value in event.items() if key not in DRAWN})
    earlier = counts - Counter(event["kind"] for event in kept)
    del earlier["round"]
    return {"events": kept[::-1], "earlier_events": earlier}


def topology(config: Config, events: list[Event]) -> dict[str, Any]:
    """Who leads whom after these events, and who is away."""
    tree, leader = config.first_topology(), 0
    known, idle = set(config.worker_ranks), list[int]()
    for event in events:
        kind = event["kind"]
        if kind in STARTS:
            tree, leader, idle = config.first_topology(), 0, []
            hosts = event.get("hosts") or [
                0,
                *(config.worker_ranks if kind == "resumed" else known),
            ]
            known = set(workers_of(hosts, config))
        elif kind == "join":
            known.add(event["rank"])
        elif kind == "handover":
            leader, idle = event["rank"], []
        elif kind == "idle":
            idle = event["ranks"]
        elif "edges" in event:
            tree = Tree.from_edges(event["edges"], 0)
        elif "groups" in event:  # of a log that has only the first level
            groups = [Tree(head, tuple(map(Tree, rest))) for head, *rest in event["groups"]]
            alone = known - {rank for group in groups for rank in group.ranks}
            tree = Tree(0, (*groups, *map(Tree, sorted(alone))))
    away = dict.fromkeys(idle, "idle") | {r: AWAY[kind] for r, kind in absent(events).items()}
    tree = refitted(tree, sorted(known - away.keys() - {leader}))
    return {
        "leader": leader,
        "name": tree.name,
        "gossip": config.method.protocol == "gossip",
        "children": [_nested(child) for child in tree.children],
        "away": [{"rank": rank, "state": state} for rank, state in sorted(away.items())],
    }


def _nested(tree: Tree) -> dict[str, Any]:
    return {"rank": tree.rank, "children": [_nested(child) for child in tree.children]}
