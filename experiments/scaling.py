"""Saturation, role splitting and stragglers, with emulated ODROIDs and synthetic data.

    python experiments/scaling.py [STUDY ...]    each study writes results/scaling_STUDY.csv

`saturation`, `splitting`, `drop` and `stragglers` run on the testbed, about 25 minutes in all.
`accuracy`, `planner` and `campus` are simulated, about 10 minutes.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from benchmark import jobs, publish, summary, train

from eddl.algorithms.topology import parse_topology

Rows = Iterator[dict[str, Any]]

PAPER = ("device=odroid_xu4", "net.duplex=half")
TIMING_ONLY = ("cluster=sim", "cluster.timing_only=true", *PAPER)
TWO_SLOW_MS = [1100] * 6 + [3300] * 2


def run(*settings: str) -> dict[str, Any]:
    return summary(train(*settings))


def logged(result: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    return [event for event in result["events"] if event["kind"] == kind]


def saturation() -> Rows:
    """At 100 Mbps the run is only as long as the ramp needs to pass the peak."""
    cases = [
        ("async", 100, 2, 5),
        ("async", 1000, 9, 5),
        ("sync", 100, 3, 1),
        ("sync", 1000, 10, 1),
    ]
    for method, mbps, epochs, repeats in cases:
        for seed in range(repeats):
            settings = (f"method={method}", f"net.mbps={mbps}", f"epochs={epochs}", f"seed={seed}")
            result = run("cluster=testbed", *PAPER, "workers=16", "saturation.ramp=true", *settings)
            buc = [step["buc"] for step in logged(result, "buc")]
            falls = (size for size in range(1, len(buc)) if buc[size] <= buc[size - 1])
            yield {
                "method": method,
                "mbps": mbps,
                "seed": seed,
                "saturation_size": result["saturation_size"],
                "by_paper_rule": next(falls, None),
                "ramped_to": len(buc),
                "buc": " ".join(f"{value:.2f}" for value in buc),
            }


def _flat_and_split(*settings: str) -> Iterator[dict[str, Any]]:
    for method, topology in (("async", "1-16"), ("lrs", "1-4-16")):
        yield run(*PAPER, "net.mbps=100", f"method={method}", f"topology={topology}", *settings)


def splitting() -> Rows:
    for result in _flat_and_split("cluster=testbed", "epochs=5"):
        yield {key: result[key] for key in ("topology", "train_seconds", "saturation_size")}


def accuracy() -> Rows:
    for seed in range(3):
        for result in _flat_and_split("cluster=sim", "epochs=30", f"seed={seed}"):
            yield {key: result[key] for key in ("topology", "seed", "accuracy", "train_seconds")}


def planner() -> Rows:
    """With mixed links each group count also gets a try with the best links as sub-leaders."""

    def timed(topology: str, mbps: list[int]) -> dict[str, Any]:
        shape = (f"topology={topology}", f"workers={len(mbps)}", f"net.mbps={[100, *mbps]}")
        return run(*TIMING_ONLY, "method=lrs", "epochs=30", *shape)

    def best_lead(topology: str, mbps: list[int]) -> list[int]:
        heads = [child.rank - 1 for child in parse_topology(topology, len(mbps)).children]
        places = heads + [place for place in range(len(mbps)) if place not in heads]
        return [rate for _, rate in sorted(zip(places, sorted(mbps, reverse=True), strict=True))]

    for workers in (4, 8, 16, 32, 64):
        mixed = np.random.default_rng(workers).choice([30, 100, 1000], workers).tolist()
        for links, mbps in (("equal", [100] * workers), ("mixed", mixed)):
            names = [f"1-{groups}-{workers}" for groups in range(1, workers + 1)]
            tries = (
                timed(name, rates) for name in names for rates in (mbps, best_lead(name, mbps))
            )
            fixed, auto = min(tries, key=lambda each: each["train_seconds"]), timed("auto", mbps)
            yield {
                "workers": workers,
                "links": links,
                "best_fixed": fixed["topology"],
                "fixed_seconds": fixed["train_seconds"],
                "auto": auto["topology"],
                "auto_seconds": auto["train_seconds"],
                "ratio": auto["train_seconds"] / fixed["train_seconds"],
            }


def drop() -> Rows:
    links = ("net.mbps=1000", "net.changes=[{at:10,mbps:100}]")
    folder = train("cluster=testbed", *PAPER, "method=lrs", "workers=16", *links, "epochs=7")
    trained = jobs(folder).sort_values("position")
    if list(trained.position) != [0, *(trained.position + trained.samples)[:-1]]:
        raise SystemExit("An entry was lost or trained twice.")
    shown = ("at", "kind", "topology", "size", "seconds", "predicted_gain", "achieved_gain")
    for event in summary(folder)["events"]:
        yield {key: event.get(key) for key in shown}


def stragglers() -> Rows:
    """The link is not the limit for sync: it is unshaped."""
    summed_speed = sum(128_000 / ms for ms in TWO_SLOW_MS)
    cases = {
        "async static": ("method=async", "dispatch=static", "net.mbps=1000", "net.duplex=half"),
        "async dynamic": ("method=async", "net.mbps=1000", "net.duplex=half"),
        "sync sized": ("method=sync", "method.sized_batches=true"),
    }
    for case, settings in cases.items():
        result = run(
            "cluster=testbed", "workers=8", f"step_ms={TWO_SLOW_MS}", "epochs=4", *settings
        )
        speed = result["samples_trained"] / result["train_seconds"]
        yield {
            "case": case,
            "seconds": result["train_seconds"],
            "of_summed_speed": speed / summed_speed,
        }


def campus() -> Rows:
    """Each run gives a worker 30 batches on average, or 3 when flat, which is steady at once."""
    for workers in (4, 16, 64, 250, 1000):
        row: dict[str, Any] = {"workers": workers}
        for name, method, batches in (("flat", "async", 3), ("planned", "lrs", 30)):
            epochs = max(5, workers * batches // 52)
            settings = (f"method={method}", f"workers={workers}", f"epochs={epochs}")
            result = run(*TIMING_ONLY, "net.mbps=100", *settings)
            row[f"{name}_samples_per_second"] = result["samples_trained"] / result["train_seconds"]
        yield row | {"topology": result["topology"]}


STUDIES: dict[str, Callable[[], Rows]] = {
    study.__name__: study
    for study in (saturation, splitting, drop, stragglers, accuracy, planner, campus)
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= STUDIES.keys():
        raise SystemExit(__doc__)
    for name in sys.argv[1:] or STUDIES:
        publish(f"scaling_{name}", list(STUDIES[name]()))
