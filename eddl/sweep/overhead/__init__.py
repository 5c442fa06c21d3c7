"""The procedure of Figure 15: what training costs a node's own work, in a testbed."""

import json
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path

from eddl.cluster.processes import PYTHON
from eddl.cluster.testbed import launch
from eddl.errors import EddlError, require
from eddl.sweep.overhead import table
from eddl.sweep.overhead.options import Options
from eddl.sweep.overhead.workloads import WORKLOADS
from eddl.sweep.point import Point, Row

ENDLESS_EPOCHS = 10**6


def programs(point: Point) -> dict[str, str]:
    config = point.config
    Options.of(point.labels)
    require(
        config.cluster.name == "testbed",
        f"sweep=overhead measures real cores and links in the testbed, so it cannot use "
        f"cluster={config.cluster.name}. Use cluster=testbed.",
    )
    require(
        not (config.step_ms or config.device.step_ms or config.device.aggregate_ms_per_mb),
        "sweep=overhead needs training that uses the CPU, and a paced device sleeps. "
        "Use device=native, with no step_ms.",
    )
    require(
        isinstance(config.net.mbps, int | float) and not config.net.changes,
        "sweep=overhead needs one fixed rate for all links. Use net.mbps=100, with no net.changes.",
    )
    require(config.workers, "sweep=overhead needs a worker. Use workers=1 or more.")
    require(
        sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1,
        "sweep=overhead needs Linux and two cores: one for the observed node, and one for "
        "the others. Run it on a larger machine.",
    )
    return {"sysbench": "sysbench", "iperf3": "iperf3"}


def seconds(point: Point) -> float:
    options = Options.of(point.labels)
    windows = len(WORKLOADS) * options.repeats * (options.seconds + options.alone_seconds)
    return windows + options.seconds + 6 + 1.5 * point.config.workers  # start, settle and stop


def perform(point: Point, folder: Path) -> None:
    config = replace(point.config, out=str(folder), target_accuracy=None, stop_after_jobs=None)
    config = replace(config, epochs=ENDLESS_EPOCHS, score_every_epochs=ENDLESS_EPOCHS)
    measure = [*PYTHON, "-m", f"{__package__}.measure"]
    measure += [json.dumps(asdict(config)), json.dumps(asdict(Options.of(point.labels)))]
    composed = json.dumps({"config": asdict(config), "columns": None})
    if launch(config, ["-m", "eddl.cli.train", "--composed", composed], measure, spare_nodes=1):
        raise EddlError("The measurement did not finish.")


def rows(point: Point, folder: Path) -> list[Row]:
    return table.rows(folder)
