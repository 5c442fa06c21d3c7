"""Seeded random fault schedules in the simulator.

python tests/fault_schedules.py FIRST_SEED LAST_SEED
"""

import random
import sys
from collections import Counter
from dataclasses import asdict, replace
from itertools import groupby

import numpy as np
from bench import Bench

from eddl.cli.compose import configure
from eddl.config.faults import KINDS, PASSING
from eddl.config.method import MethodSettings
from eddl.config.overrides import groups
from eddl.node.ledger import entries_of

CONFIGS = {name: asdict(configure([f"method={name}"])) for name in groups()["method"]}
METHODS = {name: config["method"] for name, config in CONFIGS.items()}
LONGEST_SECONDS = 5000  # undisturbed, a run takes under a minute or two


def random_faults(draw, workers, seconds):
    faults, last, touched = [], workers, set()
    # Some fall together, and some into the first regrouping.
    times = [draw.choice([0, 0.3, 2]), *(draw.uniform(0, seconds) for _ in range(5))]
    for at in sorted(draw.choices(times, k=draw.randint(1, 7))):
        kind = draw.choice(KINDS)
        rank = draw.randint(kind in ("leave", "join") and 0 not in touched, last + (kind == "join"))
        fault = {"kind": kind, "rank": max(rank, int(kind == "leave")), "at": at}
        if kind in PASSING and draw.random() < 0.7:
            fault["seconds"] = draw.choice([0.5, 2, 4, 8, 20])
        faults.append(fault)
        touched.add(fault["rank"])
        last = max(last, rank)
    return faults


def random_bench(seed, drifts=False):
    draw = random.Random(seed)
    name, workers = list(METHODS)[seed % len(METHODS)], draw.randint(1, 7)
    name = "auto" if drifts else name
    trees = [f"1-{workers // 2}-{workers}", f"1-1-2-{workers}"] if workers > 2 else []
    method, shape = METHODS[name], {}
    if method["protocol"] == "jobs":
        topology = draw.choice([None, None, "auto", *trees])
        is_plain = not (topology or method["default_topology"])
        shape = {
            "topology": topology,
            "dispatch": "static" if is_plain and draw.random() < 0.3 else "dynamic",
            "leader": draw.choice([None, None, "auto"]),
        }
        if method["local_epochs"] or drifts:  # no work can move to another node
            shape = {"topology": topology, "data": {"partition": "shards" if drifts else None}}
            method = method | {"fraction": draw.choice([1, 0.5])}
        method = method | ({"codec": "int8"} if draw.random() < 0.2 else {})
        method = method | ({"staleness_bound": 1} if draw.random() < 0.5 else {})
    return Bench(
        draw.randint(20, 60) * workers,
        method=method,
        optimizer=CONFIGS[name]["optimizer"],
        hidden=None if method["codec"] == "none" else [16],
        workers=workers,
        epochs=3,
        seed=seed,
        **shape,
        step_ms=[draw.choice([6400, 12800, 25600]) for _ in range(workers)],
        net={"mbps": draw.choice([100, 1000]), "latency_ms": draw.choice([0, 20])},
        device={
            "jitter": draw.choice([0, 0.3]),
            "aggregate_ms_per_mb": draw.choice([0, 20]),
            "load": [{"at": draw.uniform(0, 10), "share": 0.7, "rank": draw.randint(0, workers)}],
        },
        presence={"max_load": draw.choice([None, None, None, 0.5])},
        checkpoint_seconds=3,
        recovery={"restarts": 20},
        faults=random_faults(draw, workers, 25),
    )


def could_go_on(bench):
    """Whether any worker is alive, connected and willing, by the cluster's own state."""
    cluster, now = bench.cluster, bench.clock.now
    limit, ports = bench.config.presence.max_load or 1, cluster.ports
    return any(
        not (ports[rank].process.is_dead or ports[rank].process.freezes)
        and not cluster.network.is_cut(ports[rank].node)
        and not bench.config.schedule().is_away(rank, now)
        and ports[rank].device.status(now).load <= limit
        for rank in cluster.workers
    )


def replayed(bench):
    """Plain sync's weights, from its history alone: so the history is that of this very model."""
    config, weights = bench.config, bench.network.initial_weights(bench.config.seed)
    optimizer = config.build_optimizer(len(weights))
    for _, jobs in groupby(bench.jobs, key=lambda job: job.applied_at):
        spans = [range(job.position, job.position + job.samples) for job in jobs]
        entries = [entries_of(span, config.seed, bench.ledger.rows) for span in spans]
        optimizer.step(weights, bench.gradient(weights, np.concatenate(entries)))
    return weights


def check(seed, drifts=False):
    """The run, once it has shown that it ends and trains each entry exactly once an epoch."""
    bench = random_bench(seed, drifts)
    # Slow faults multiply, so three on one rank make a batch take hours.
    slowed = Counter(fault["rank"] for fault in bench.config.faults if fault["kind"] == "slow")
    allowed_for = 1 if bench.config.is_federated else 2  # there a job is a node's whole epoch
    longest = LONGEST_SECONDS * 20 ** max(0, max(slowed.values(), default=0) - allowed_for)
    assert bench.run(longest).clock.now < longest, "it did not end"
    positions = sorted(bench.positions())
    if bench.supervisor.gave_up:
        assert not could_go_on(bench), "it gave up although a worker was there"
    if bench.config.method.keeps_data_on_nodes:  # nobody can train a lost node's entries
        assert bench.is_finished or bench.supervisor.gave_up
    elif bench.config.is_federated:  # a job that comes to nothing is passed over
        assert bench.ledger.complete or bench.supervisor.gave_up
        assert len({*positions}) == len(positions)
    elif bench.supervisor.gave_up:
        assert positions == [position for span in bench.ledger.applied for position in span]
    else:
        assert positions == list(range(bench.ledger.total))
    assert np.isfinite(bench.model.weights).all()
    if replace(bench.config.method, staleness_bound=3) == MethodSettings():
        np.testing.assert_allclose(bench.model.weights, replayed(bench), atol=1e-4)
    return bench


if __name__ == "__main__":
    outcomes, events = Counter(), Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        try:
            bench = check(seed)
        except Exception as error:
            print(f"seed {seed}: {error!r}"[:200], flush=True)
            outcomes["failed"] += 1
            continue
        outcomes["no worker left" if bench.supervisor.gave_up else "finished"] += 1
        events.update(event["kind"] for event in bench.events)
    print(dict(outcomes), dict(events))
    sys.exit(bool(outcomes["failed"]))
